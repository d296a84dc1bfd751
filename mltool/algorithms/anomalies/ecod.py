"""Anomaly detection by each column's empirical tail probabilities (ECOD)."""

from typing import ClassVar, Self

import numpy as np
from msgspec import Struct

from mltool.algorithms.anomalies.detector import Detector, Scorer, StandardisedModel, score_scales
from mltool.core.arrays import Floats, run_starts, sorted_distinct, sorted_sample
from mltool.core.errors import require_match
from mltool.encoders.anomaly import AnomalyFeatures
from mltool.encoders.tree import TreeFeature
from mltool.interfaces.learner import Encoded
from mltool.kernels.binning import assign_bins
from mltool.runtime.run import Run

MAX_VALUES = 253  # What `assign_bins` takes, beside an edge below the minimum.


class ColumnTails(Struct, frozen=True, forbid_unknown_fields=True):
    """Minus the logarithm of one feature's tail probability, as a step function."""

    edges: Floats  # The upper edge of each bin but the last.
    bin_scores: Floats  # For a missing value, and then for each bin.

    def __post_init__(self) -> None:
        is_sound = self.edges.ndim == 1 and len(self.edges) <= MAX_VALUES + 1
        require_match(is_sound and self.bin_scores.shape == (len(self.edges) + 2,), "bins and scores")

    @classmethod
    def fit(cls, feature: TreeFeature) -> Self:
        """A number has two tails, and the nearer one counts. A category has one: that of the rarer categories."""
        ordered = sorted_sample(feature.values, len(feature.values))
        rows = len(ordered)
        if not rows:
            return cls(np.empty(0), np.zeros(2))
        edges = np.append(np.nextafter(ordered[0], -np.inf), _steps(ordered))
        ends = np.concatenate([[0], ordered.searchsorted(edges, "right"), [rows]])
        at_or_above = rows - ends[:-1]
        in_tail = at_or_above if feature.categories else np.minimum(ends[1:], at_or_above)
        scores = np.log(rows / np.maximum(in_tail, 1))
        return cls(edges, np.append(scores @ np.diff(ends) / rows, scores))  # A missing value gets the mean score.

    def scores(self, values: Floats) -> Floats:
        """Each value's score."""
        bins = np.empty(len(values), np.uint8)
        assign_bins(np.ascontiguousarray(values), self.edges, bins)
        return self.bin_scores[bins]


def _steps(ordered: Floats) -> Floats:
    """The distinct values; or, of too many, those at evenly spaced logits, where the scores are evenly spaced too."""
    if len(starts := run_starts(ordered)) <= MAX_VALUES:
        return ordered[starts]
    limit = np.log(2 * len(ordered))
    ranks = len(ordered) / (1 + np.exp(-np.linspace(-limit, limit, MAX_VALUES)))
    return sorted_distinct(ordered[ranks.astype(np.int64)])


class TailScorer(Struct, frozen=True, forbid_unknown_fields=True):
    """Scores a row by the sum of its features' tail scores, as if they were independent."""

    min_spread: ClassVar[float] = 1.5

    columns: list[ColumnTails]

    @classmethod
    def fit(cls, x: AnomalyFeatures) -> Self:
        """Find each feature's empirical distribution."""
        return cls([ColumnTails.fit(feature) for feature in x.features])

    def scores(self, features: list[TreeFeature]) -> Floats:
        """Each row's score."""
        totals = np.zeros(len(features[0].values))
        for tails, feature in zip(self.columns, features, strict=True):
            totals += tails.scores(feature.values)
        return totals


class EcodModel(StandardisedModel, frozen=True):
    """A fitted ECOD detector."""

    tails: TailScorer

    @property
    def scorers(self) -> list[Scorer]:
        return [self.tails]


class Ecod(Detector, frozen=True):
    """Flags rows whose values lie far out in the tails of their columns (Li and others, 2022)."""

    def fit(self, data: Encoded[AnomalyFeatures], run: Run) -> EcodModel:
        tails = TailScorer.fit(data.x)
        medians, spreads = score_scales([tails], data.x)
        return self.with_threshold(EcodModel(tails, medians=medians, spreads=spreads), data.x, run)
