"""A tree's largest leaves as rules that stand alone, each without the conditions that it does not need."""

from typing import Any

import numpy as np

from mltool.algorithms.trees.conditions import Path
from mltool.algorithms.trees.outline import MOST_LINES, lines
from mltool.algorithms.trees.pruning import pessimistic_errors
from mltool.algorithms.trees.trees import Trees
from mltool.core.arrays import Floats, Mask
from mltool.encoders.tree import TreeEncoder, TreeFeature
from mltool.interfaces.dataset import Dataset
from mltool.interfaces.learner import ReportTable

MOST_RULES = 50


def rule_set(trees: Trees, encoder: TreeEncoder, dataset: Dataset, labels: list[str], confidence: float) -> ReportTable:
    x, meanings, weights = encoder.encode(dataset), encoder.meanings(dataset), dataset.row_weights()
    leaves = [line for line in lines(trees, MOST_LINES) if line.path and not trees.lefts[line.node]]
    rules: dict[tuple[int, frozenset[Any]], dict[str, Any]] = {}
    for leaf in sorted(leaves, key=lambda line: -trees.weights[line.node])[:MOST_RULES]:
        label = int(trees.values[leaf.node].argmax())
        is_right = dataset.y == label
        path, covered = _generalised(leaf.path, x, np.array([weights, weights * ~is_right]), confidence)
        rows, share = weights[covered].sum(), weights[is_right].sum() / weights.sum()
        accuracy = float((weights[covered & is_right].sum() + 1) / (rows + 2))
        rules[label, frozenset(path.items())] = {
            "if": "; ".join(condition.spelled(meanings[feature]) for feature, condition in path.items()),
            "then": labels[label],
            "rows": round(rows),
            "confidence": accuracy,
            "lift": accuracy / max(float(share), 1e-12),
        }
    return ReportTable("rules", "Rules from the largest leaves", sorted(rules.values(), key=lambda rule: -rule["rows"]))


def _generalised(path: Path, x: list[TreeFeature], counts: Floats, confidence: float) -> tuple[Path, Mask]:
    """Drop conditions while the pessimistic error rate does not rise. `counts` is each row's weight and error."""
    features = list(path)
    fails = np.array([~path[feature].holds(x[feature].values) for feature in features])
    failures, culprits = np.zeros((2, fails.shape[1]), np.int32)  # Where a row fails just once, the sum says where.
    for place, failed in enumerate(fails):
        failures += failed
        culprits += failed * np.int32(place)
    left = list(range(len(features)))
    while len(left) > 1:
        now, near = counts[:, failures == 0].sum(axis=1), np.flatnonzero(failures == 1)
        added = np.array([np.bincount(culprits[near], one[near], len(features))[left] for one in counts])
        rows, errors = np.vstack([now, now + added.T]).T
        rates = pessimistic_errors(rows, errors, confidence) / np.maximum(rows, 1e-12)
        if rates[1:].min() > rates[0]:
            break
        dropped = left.pop(int(rates[1:].argmin()))
        failures -= fails[dropped]
        culprits -= fails[dropped] * np.int32(dropped)
    return {features[place]: path[features[place]] for place in left}, failures == 0
