import numpy as np
from msgspec.structs import replace

from mltool.algorithms.calibration import calibrate
from mltool.algorithms.linear.descent import TOLERANCE, descend
from mltool.algorithms.linear.hyperplane import Hyperplane
from mltool.algorithms.losses import Loss
from mltool.algorithms.svm.margins import MARGIN_SLOPE, Cost, Tube, standardised_target
from mltool.core.arrays import Floats
from mltool.encoders.linear import DesignMatrix, LinearEncoder
from mltool.interfaces.learner import Encoded, Learner
from mltool.runtime.run import Run
from mltool.validation.folds import Fold

FOR_CALIBRATION = 1e-7  # A tolerance. The fits on folds only set a slope and the intercepts.


class _SquaredExcess(Loss, frozen=True):
    """The square of how far a score is from those that cost nothing."""

    def excess(self, y: Floats, scores: Floats) -> Floats:
        raise NotImplementedError

    def values(self, y: Floats, scores: Floats) -> Floats:
        return self.values_and_slopes(y, scores)[0]

    def values_and_slopes(self, y: Floats, scores: Floats) -> tuple[Floats, Floats]:
        excess = self.excess(y, scores)
        return np.einsum("ij,ij->j", excess, excess), 2 * excess

    def derivatives(self, y: Floats, scores: Floats) -> tuple[Floats, Floats]:
        """The curvature is its upper bound, which is all that the descent needs."""
        return 2 * self.excess(y, scores), np.full(scores.shape, 2.0)


class SquaredHinge(_SquaredExcess, frozen=True):
    """Each class against the rest. Two classes have one score, for the second."""

    classes: int

    def best_constant(self, y: Floats, weights: Floats | None) -> Floats:
        totals = np.bincount(y.astype(np.int64), weights, self.classes)
        return np.asarray(2 * totals[self.classes == 2 :] / totals.sum() - 1)

    def excess(self, y: Floats, scores: Floats) -> Floats:
        if self.classes == 2:
            signs = 2 * y - 1
            return np.asarray(signs * np.minimum(signs * scores - 1, 0))
        excess, own = scores + 1, (y.astype(np.int64), np.arange(len(y)))
        excess.clip(min=0, max=np.inf, out=excess)
        excess[own] = np.minimum(scores[own] - 1, 0)
        return excess


class SquaredTube(_SquaredExcess, frozen=True):
    tube: float

    def best_constant(self, y: Floats, weights: Floats | None) -> Floats:
        return np.array([np.average(y, weights=weights)])

    def excess(self, y: Floats, scores: Floats) -> Floats:
        return np.asarray((errors := scores - y) - errors.clip(-self.tube, self.tube))


class LinearSvm(Learner, frozen=True):
    """The widest straight margin, with squared slack (Keerthi and DeCoste, 2005). It suits long tables and text."""

    encoder = LinearEncoder

    cost: Cost = 0.1
    tube: Tube = 0.1

    def fit(self, data: Encoded[DesignMatrix], run: Run) -> Hyperplane:
        if not data.classes:
            y, centre, spread = standardised_target(data.dataset)
            plane = descend(Encoded(data.x, replace(data.dataset, y=y)), SquaredTube(self.tube), 1 / self.cost, run)
            return Hyperplane(spread * plane.weights, centre + spread * plane.intercepts, "identity")
        plane = self.margins(data, run.child("all rows", 0.5).within(0.5))

        def score_held_out(fold: Fold, run: Run) -> Floats:
            weights = np.zeros(len(data.y))
            weights[fold.train] = data.dataset.row_weights()[fold.train]
            others = Encoded(data.x, replace(data.dataset, weights=weights))
            scores = self.margins(others, run, plane, FOR_CALIBRATION).scores(data.x.take(fold.held_out))
            return np.vstack([-scores, scores]) if data.classes == 2 else scores

        found = calibrate(score_held_out, data, MARGIN_SLOPE, run.child("folds", 0.5))
        slope, shifts = (
            (2 * found.slope, np.diff(found.intercepts)) if data.classes == 2 else (found.slope, found.intercepts)
        )
        return Hyperplane(slope * plane.weights, slope * plane.intercepts + shifts, "logit")

    def margins(
        self, data: Encoded[DesignMatrix], run: Run, start: Hyperplane | None = None, tolerance: float = TOLERANCE
    ) -> Hyperplane:
        """The classifier before calibration turns its scores into log odds."""
        return descend(data, SquaredHinge(data.classes), 1 / self.cost, run, start, tolerance)
