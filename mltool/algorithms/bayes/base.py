"""What the Bayes classifiers share: a likelihood for each class, and the power that tempers it (`trust`)."""

from collections.abc import Sequence
from typing import Annotated, Self, TypeAlias, TypeVar

import numpy as np
from msgspec import Meta, field
from msgspec.structs import replace

from mltool.algorithms.bayes.class_statistics import ClassStatistics
from mltool.algorithms.bayes.profiles import class_profiles, number_profiles
from mltool.algorithms.losses import predictions
from mltool.core.arrays import Floats, systematic_sample
from mltool.encoders.binning import MAX_BINS
from mltool.encoders.discrete import DiscreteEncoder, DiscreteMatrix
from mltool.interfaces.algorithm import Tune
from mltool.interfaces.dataset import Dataset, Task
from mltool.interfaces.learner import Encoded, FittedModel, Learner, ReportTable
from mltool.runtime.run import Run
from mltool.validation.held_out_loss import held_out_loss

# Log odds past this grow by their logarithm, which keeps their order and leaves no probability at zero.
MAX_LINEAR_LOG_ODDS = 15
VALIDATION_CELLS = 40_000
TRUST_GRID = sorted(2 ** (np.arange(-20, 4) / 2), key=lambda trust: abs(np.log(trust)))  # The textbook's 1 comes first.

Trust: TypeAlias = Annotated[
    float, Meta(gt=0, le=100, description="Power of the likelihood; 1 is the textbook, auto cross-validates")
]
Smoothing: TypeAlias = Annotated[
    float, Meta(ge=1e-9, le=1e9, description="Additive smoothing: rows added to each count"), Tune(0.03, 30)
]
BinCount: TypeAlias = Annotated[
    int, Meta(ge=2, le=MAX_BINS, description="Maximum bins of a number; auto grows with rows"), Tune(3, 40)
]


def default_bins(rows: int, most: int = 32) -> int:
    """The default number of bins: the cube root of the rows, as for a histogram."""
    return min(most, max(8, round(float(np.cbrt(rows)))))


class BayesModel(FittedModel, frozen=True, dict=True):
    """A classifier by Bayes' rule: class priors times a tempered likelihood."""

    trust: float
    statistics: ClassStatistics = field(name="tally")

    def log_likelihood(self, x: DiscreteMatrix) -> Floats:
        """The log likelihood, up to a constant for each row, with a row for each class."""
        raise NotImplementedError

    def predict(self, x: DiscreteMatrix) -> Floats:
        return self.probabilities(self.log_likelihood(x), self.trust)

    def probabilities(self, log_likelihood: Floats, trust: float) -> Floats:
        """The posterior probabilities, with the likelihood raised to the power `trust`."""
        scores = trust * log_likelihood + np.log(self.statistics.priors)[:, None]
        behind = scores.max(axis=0) - scores
        return predictions(
            "logit", -np.minimum(behind, MAX_LINEAR_LOG_ODDS) - np.log1p(np.maximum(behind - MAX_LINEAR_LOG_ODDS, 0))
        )

    def describe(self, encoder: DiscreteEncoder, dataset: Dataset, labels: list[str]) -> list[ReportTable]:
        x = encoder.encode(dataset)
        return [number_profiles(self.statistics, x, labels), class_profiles(self.statistics, x, labels)]


AnyBayesModel = TypeVar("AnyBayesModel", bound=BayesModel)


class BayesLearner(Learner, frozen=True):
    """The base of the Bayes classifiers, which selects `trust` on validation rows."""

    tasks = {Task.CLASSIFICATION}
    encoder = DiscreteEncoder

    trust: Trust | None = None

    @property
    def needs_validation(self) -> bool:
        return self.trust is None

    def with_choices(self, trials: Sequence[BayesModel], growth: float) -> Self:
        return replace(self, trust=float(np.exp2(np.log2([trial.trust for trial in trials] or [1]).mean())))

    def calibrated(self, model: AnyBayesModel, data: Encoded[DiscreteMatrix], run: Run) -> AnyBayesModel:
        """The model with the `trust` of the lowest validation loss.

        Columns that overlap are counted twice, so the textbook's probabilities are too sure of themselves.
        """
        if self.trust or data.held_out is None:
            return replace(model, trust=self.trust or 1.0)
        rows = data.held_out.dataset
        rows = rows.take(systematic_sample(len(rows), max(500, VALIDATION_CELLS // rows.classes)))
        log_likelihood = model.log_likelihood(data.x.encoder.encode(rows))
        losses = np.array(
            [held_out_loss(rows, model.probabilities(log_likelihood, trust), run.goal) for trust in TRUST_GRID]
        )
        return replace(model, trust=float(TRUST_GRID[np.isclose(losses, losses.min(), rtol=1e-3).argmax()]))
