"""What the anomaly detectors share: the score's scale, the part that extreme values add to it, and the threshold."""

import math
from typing import Annotated, ClassVar, Protocol, TypeVar

import numpy as np
from msgspec import Meta
from msgspec.structs import replace

from mltool.core.arrays import Floats, blocks, systematic_sample
from mltool.core.errors import require, require_match
from mltool.encoders.anomaly import AnomalyEncoder, AnomalyFeatures
from mltool.encoders.tree import TreeFeature
from mltool.interfaces.dataset import Task
from mltool.interfaces.unsupervised import UnsupervisedFit, UnsupervisedLearner
from mltool.runtime.run import Run

ODDS_PER_EXCESS = 3  # With this, a normal column's value is flagged by itself from about seven standard deviations.
# Of the training rows, unless `contamination` is set: the most that the base score flags, and with the excess too.
MAX_FLAGGED_BY_BASE = 0.02
MAX_FLAGGED = 0.03
FENCE = 2.75  # The standardised score that becomes one half.
SMALL_TABLE = 15  # In so few rows the spread of the scores is unsure, and is taken to be twice as wide.
SCALE_ROWS = 10_000
BLOCK_ROWS = 16_384


class AnomalyModel(UnsupervisedFit, frozen=True, kw_only=True):
    """A fitted detector, which gives each row a score from 0 to 1, and flags it from the threshold up."""

    threshold: float = 0.5

    def outputs(self) -> dict[str, type]:
        return {"prediction": float, "anomaly": int}

    def base_scores(self, features: list[TreeFeature]) -> Floats:
        """The detector's own scores, from 0 to 1."""
        raise NotImplementedError

    def predict(self, x: AnomalyFeatures) -> Floats:
        scores = _with_excess(self.base_scores(x.features), x.excess)
        return np.column_stack([scores, scores >= self.threshold])

    def row_metrics(self, x: AnomalyFeatures, outputs: Floats) -> dict[str, Floats]:
        return {"mean_score": outputs[:, 0], "anomaly_rate": outputs[:, 1]}


def _with_excess(scores: Floats, excess: Floats) -> Floats:
    """Add each row's excess to its score's odds, since trees and ranks see a billion as the largest training value."""
    added = ODDS_PER_EXCESS * excess * (1 - scores)
    return (scores + added) / (1 + added)


class Scorer(Protocol):
    """One measure of how odd a row is, on a scale of its own."""

    min_spread: ClassVar[float]  # The least difference in its scores that means something.

    def scores(self, features: list[TreeFeature]) -> Floats:
        """A score for each row, higher for an odder one."""
        ...


class StandardisedModel(AnomalyModel, frozen=True, kw_only=True):
    """A detector that standardises the scores of one scorer or several, and takes their smooth maximum."""

    weights: ClassVar[tuple[float, ...]] = (1,)  # Of the scorers. They sum to 1.

    medians: Floats  # Of each scorer's training scores.
    spreads: Floats  # From the median to the ninth decile.

    def __post_init__(self) -> None:
        require_match(self.medians.shape == self.spreads.shape == (len(self.scorers),), "scorers and their scales")
        require((self.spreads > 0).all(), "a scorer has no spread")

    @property
    def scorers(self) -> list[Scorer]:
        """The measures that it combines."""
        raise NotImplementedError

    def base_scores(self, features: list[TreeFeature]) -> Floats:
        raw = np.array([scorer.scores(features) for scorer in self.scorers])
        standardised = (raw - self.medians[:, None]) / self.spreads[:, None]
        # The log-mean-exp is near the mean where the scorers agree, and near the maximum where one stands out.
        combined = np.logaddexp.reduce(standardised + np.log(self.weights)[:, None])
        positive = np.logaddexp(combined, 0)
        return positive / (positive + FENCE)


def score_scales(scorers: list[Scorer], x: AnomalyFeatures) -> tuple[Floats, Floats]:
    """The `medians` and `spreads` of a `StandardisedModel`, from a sample of the training rows."""
    features = x.take(systematic_sample(len(x), SCALE_ROWS)).features
    ordered = np.sort([scorer.scores(features) for scorer in scorers])
    count = ordered.shape[1]
    medians = ordered[:, count // 2]
    spreads = np.maximum(ordered[:, (count - 1) * 9 // 10] - medians, [scorer.min_spread for scorer in scorers])
    return medians, spreads * (1 + SMALL_TABLE / count)


Model = TypeVar("Model", bound=AnomalyModel)


class Detector(UnsupervisedLearner, frozen=True, kw_only=True):
    """A learner that scores and flags anomalies."""

    tasks = {Task.ANOMALY}
    metrics = ("anomaly_rate", "mean_score")
    encoder = AnomalyEncoder

    contamination: (
        Annotated[float, Meta(gt=0, le=0.5, description="Share of rows to flag; auto flags scores that stand out")]
        | None
    ) = None

    def fence(self, ordered_scores: Floats) -> float:
        """The score above which a row stands out from these training scores."""
        return 0.5

    def with_threshold(self, model: Model, x: AnomalyFeatures, run: Run) -> Model:
        """The model with the threshold that its scores of the training rows call for."""
        parts = run.map(lambda rows: model.base_scores(x.take(rows).features), blocks(len(x), BLOCK_ROWS))
        base = np.concatenate(list(parts))
        scores = _with_excess(base, x.excess)
        if self.contamination:
            highest_ordinary = _highest_after(scores, max(1, round(self.contamination * len(x))))
        else:
            highest_ordinary = max(
                self.fence(np.sort(base)),
                _highest_after(base, math.ceil(MAX_FLAGGED_BY_BASE * len(x))),
                _highest_after(scores, math.ceil(MAX_FLAGGED * len(x))),
            )
        return replace(model, threshold=highest_ordinary + 1e-9)


def _highest_after(scores: Floats, count: int) -> float:
    """The highest score but for `count` of them."""
    return float(np.sort(scores)[max(len(scores) - 1 - count, 0)])
