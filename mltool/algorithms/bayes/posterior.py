"""What the Bayes classifiers share: evidence for each class, and how far to trust it."""

from collections.abc import Sequence
from typing import Annotated, Self, TypeAlias, TypeVar

import numpy as np
from msgspec import Meta
from msgspec.structs import replace

from mltool.algorithms.bayes.profiles import class_profiles, number_profiles
from mltool.algorithms.bayes.tally import Tally
from mltool.algorithms.losses import predictions
from mltool.core.arrays import Floats, spread_sample
from mltool.encoders.binning import MAX_BINS
from mltool.encoders.discrete import DiscreteEncoder, DiscreteMatrix
from mltool.interfaces.algorithm import Tune
from mltool.interfaces.dataset import Dataset, Task
from mltool.interfaces.learner import Encoded, Learner, Model, ReportTable
from mltool.runtime.run import Run
from mltool.validation.held_out_loss import held_out_loss

CERTAIN = 15  # Log odds past this grow by their logarithm, which keeps their order and leaves no chance at zero.
CHOICE_CELLS = 40_000
TRUSTS = sorted(2 ** (np.arange(-20, 4) / 2), key=lambda trust: abs(np.log(trust)))  # The textbook's 1 comes first.

Trust: TypeAlias = Annotated[
    float, Meta(gt=0, le=100, description="Power of the likelihood; 1 is the textbook, auto asks held-out rows")
]
Smoothing: TypeAlias = Annotated[
    float, Meta(ge=1e-9, le=1e9, description="Imaginary rows added to each count"), Tune(0.03, 30)
]
RangeCount: TypeAlias = Annotated[
    int, Meta(ge=2, le=MAX_BINS, description="Most ranges that a number is cut into; auto grows with rows"), Tune(3, 40)
]


def usual_ranges(rows: int, most: int = 32) -> int:
    """The cube root, as for the bars of a histogram."""
    return min(most, max(8, round(float(np.cbrt(rows)))))


class Posterior(Model, frozen=True, dict=True):
    trust: float
    tally: Tally

    def evidence(self, x: DiscreteMatrix) -> Floats:
        """The log likelihood, up to a constant for each row, with a row for each class."""
        raise NotImplementedError

    def predict(self, x: DiscreteMatrix) -> Floats:
        return self.chances(self.evidence(x), self.trust)

    def chances(self, evidence: Floats, trust: float) -> Floats:
        scores = trust * evidence + np.log(self.tally.priors)[:, None]
        behind = scores.max(axis=0) - scores
        return predictions("logit", -np.minimum(behind, CERTAIN) - np.log1p(np.maximum(behind - CERTAIN, 0)))

    def describe(self, encoder: DiscreteEncoder, dataset: Dataset, labels: list[str]) -> list[ReportTable]:
        x = encoder.encode(dataset)
        return [number_profiles(self.tally, x, labels), class_profiles(self.tally, x, labels)]


AnyPosterior = TypeVar("AnyPosterior", bound=Posterior)


class BayesLearner(Learner, frozen=True):
    tasks = {Task.CLASSIFICATION}
    encoder = DiscreteEncoder

    trust: Trust | None = None

    @property
    def needs_validation(self) -> bool:
        return self.trust is None

    def with_choices(self, trials: Sequence[Posterior], growth: float) -> Self:
        return replace(self, trust=float(np.exp2(np.log2([trial.trust for trial in trials] or [1]).mean())))

    def calibrated(self, model: AnyPosterior, data: Encoded[DiscreteMatrix], run: Run) -> AnyPosterior:
        """Columns that overlap are counted twice, so the textbook's probabilities are too sure of themselves."""
        if self.trust or data.held_out is None:
            return replace(model, trust=self.trust or 1.0)
        rows = data.held_out.dataset
        rows = rows.take(spread_sample(len(rows), max(500, CHOICE_CELLS // rows.classes)))
        evidence = model.evidence(data.x.encoder.encode(rows))
        losses = np.array([held_out_loss(rows, model.chances(evidence, trust), run.goal) for trust in TRUSTS])
        return replace(model, trust=float(TRUSTS[np.isclose(losses, losses.min(), rtol=1e-3).argmax()]))
