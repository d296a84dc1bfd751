"""A tree's largest leaves as rules that stand alone, each without the conditions that it does not need."""

from typing import Any

import numpy as np

from mltool.algorithms.trees.conditions import DecisionPath
from mltool.algorithms.trees.outline import MAX_LINES, lines
from mltool.algorithms.trees.pruning import pessimistic_errors
from mltool.algorithms.trees.trees import Trees
from mltool.core.arrays import Floats, Mask
from mltool.encoders.tree import TreeEncoder, TreeFeature
from mltool.interfaces.dataset import Dataset
from mltool.interfaces.learner import ReportTable

MAX_RULES = 50


def rule_set(trees: Trees, encoder: TreeEncoder, dataset: Dataset, labels: list[str], confidence: float) -> ReportTable:
    """The report table of rules, each with its coverage, confidence and lift."""
    x = encoder.encode(dataset)
    features = encoder.output_features(dataset)
    weights = dataset.row_weights()
    leaves = [line for line in lines(trees, x, MAX_LINES) if line.path and not trees.lefts[line.node]]
    rules: dict[tuple[int, frozenset[Any]], dict[str, Any]] = {}
    for leaf in sorted(leaves, key=lambda line: -trees.weights[line.node])[:MAX_RULES]:
        label = int(trees.values[leaf.node].argmax())
        is_right = dataset.y == label
        path, covered = _generalised(leaf.path, x, np.array([weights, weights * ~is_right]), confidence)
        rows = weights[covered].sum()
        prior = weights[is_right].sum() / weights.sum()
        accuracy = float((weights[covered & is_right].sum() + 1) / (rows + 2))
        rules[label, frozenset(path.items())] = {
            "if": "; ".join(condition.spelled(features[feature]) for feature, condition in path.items()),
            "then": labels[label],
            "rows": round(rows),
            "confidence": accuracy,
            "lift": accuracy / max(float(prior), 1e-12),
        }
    return ReportTable("rules", "Rules from the largest leaves", sorted(rules.values(), key=lambda rule: -rule["rows"]))


def _generalised(
    path: DecisionPath, x: list[TreeFeature], counts: Floats, confidence: float
) -> tuple[DecisionPath, Mask]:
    """Drop conditions while the pessimistic error rate does not rise. `counts` is each row's weight and error."""
    features = list(path)
    fails = np.array([~path[feature].holds(x[feature].values) for feature in features])
    # Where a row fails just once, the sum says where.
    failures, failed_condition = np.zeros((2, fails.shape[1]), np.int32)
    for index, failed in enumerate(fails):
        failures += failed
        failed_condition += failed * np.int32(index)
    remaining = list(range(len(features)))
    while len(remaining) > 1:
        now = counts[:, failures == 0].sum(axis=1)
        near = np.flatnonzero(failures == 1)
        added = np.array([np.bincount(failed_condition[near], one[near], len(features))[remaining] for one in counts])
        rows, errors = np.vstack([now, now + added.T]).T
        rates = pessimistic_errors(rows, errors, confidence) / np.maximum(rows, 1e-12)
        if rates[1:].min() > rates[0]:
            break
        dropped = remaining.pop(int(rates[1:].argmin()))
        failures -= fails[dropped]
        failed_condition -= fails[dropped] * np.int32(dropped)
    return {features[index]: path[features[index]] for index in remaining}, failures == 0
