"""A linear support vector machine, solved in the primal with a squared hinge or squared epsilon-insensitive loss."""

import numpy as np
from msgspec.structs import replace

from mltool.algorithms.calibration import calibrate
from mltool.algorithms.linear.lbfgs import TOLERANCE, fit_by_lbfgs
from mltool.algorithms.linear.linear_model import LinearModel
from mltool.algorithms.linear.monotone import monotone_fit
from mltool.algorithms.losses import Loss
from mltool.algorithms.svm.problem import MARGIN_SLOPE, Cost, Epsilon, standardised_target
from mltool.core.arrays import Floats
from mltool.encoders.linear import DesignMatrix, LinearEncoder
from mltool.interfaces.learner import Encoded, Learner
from mltool.runtime.run import Run
from mltool.validation.folds import Fold

CALIBRATION_TOLERANCE = 1e-7  # Looser, since the fits on folds only set a slope and the intercepts.


class _SquaredExcess(Loss, frozen=True):
    """A loss that is the squared distance from a score to the range of scores that cost nothing."""

    def excess(self, y: Floats, scores: Floats) -> Floats:
        """The signed distance from each score to that range."""
        raise NotImplementedError

    def values(self, y: Floats, scores: Floats) -> Floats:
        return self.values_and_gradients(y, scores)[0]

    def values_and_gradients(self, y: Floats, scores: Floats) -> tuple[Floats, Floats]:
        excess = self.excess(y, scores)
        return np.einsum("ij,ij->j", excess, excess), 2 * excess

    def derivatives(self, y: Floats, scores: Floats) -> tuple[Floats, Floats]:
        """The curvature is its upper bound, which is all that the descent needs."""
        return 2 * self.excess(y, scores), np.full(scores.shape, 2.0)


class SquaredHinge(_SquaredExcess, frozen=True):
    """The squared hinge loss, one-vs-rest. Two classes have one score, for the second."""

    classes: int

    def best_constant(self, y: Floats, weights: Floats | None) -> Floats:
        totals = np.bincount(y.astype(np.int64), weights, self.classes)
        return np.asarray(2 * totals[self.classes == 2 :] / totals.sum() - 1)

    def excess(self, y: Floats, scores: Floats) -> Floats:
        if self.classes == 2:
            signs = 2 * y - 1
            return np.asarray(signs * np.minimum(signs * scores - 1, 0))
        excess = scores + 1
        own = (y.astype(np.int64), np.arange(len(y)))
        excess.clip(min=0, max=np.inf, out=excess)
        excess[own] = np.minimum(scores[own] - 1, 0)
        return excess


class SquaredEpsilonInsensitive(_SquaredExcess, frozen=True):
    """The squared epsilon-insensitive loss of support vector regression."""

    epsilon: float

    def best_constant(self, y: Floats, weights: Floats | None) -> Floats:
        return np.array([np.average(y, weights=weights)])

    def excess(self, y: Floats, scores: Floats) -> Floats:
        errors = scores - y
        return np.asarray(errors - errors.clip(-self.epsilon, self.epsilon))


class LinearSvm(Learner, frozen=True):
    """A linear SVM with a squared hinge loss (Keerthi and DeCoste, 2005). It suits long tables and text."""

    encoder = LinearEncoder
    keeps_monotone = True

    cost: Cost = 0.1
    tube: Epsilon = 0.1

    def fit(self, data: Encoded[DesignMatrix], run: Run) -> LinearModel:
        if not data.classes:
            y, mean, deviation = standardised_target(data.dataset)
            loss = SquaredEpsilonInsensitive(self.tube)
            standardised = Encoded(data.x, replace(data.dataset, y=y))
            plane = monotone_fit(lambda data: fit_by_lbfgs(data, loss, 1 / self.cost, run), standardised, loss)
            return LinearModel(deviation * plane.weights, mean + deviation * plane.intercepts, "identity")
        plane = self.margins(data, run.child("all rows", 0.5).within(0.5))

        def score_held_out(fold: Fold, run: Run) -> Floats:
            weights = np.zeros(len(data.y))
            weights[fold.train] = data.dataset.row_weights()[fold.train]
            training = Encoded(data.x, replace(data.dataset, weights=weights))
            scores = self.margins(training, run, start=plane, tolerance=CALIBRATION_TOLERANCE).scores(
                data.x.take(fold.held_out)
            )
            return np.vstack([-scores, scores]) if data.classes == 2 else scores

        calibration = calibrate(score_held_out, data, MARGIN_SLOPE, run.child("folds", 0.5))
        if data.classes == 2:
            slope = 2 * calibration.slope
            shifts = np.diff(calibration.intercepts)
        else:
            slope = calibration.slope
            shifts = calibration.intercepts
        return LinearModel(slope * plane.weights, slope * plane.intercepts + shifts, "logit")

    def margins(
        self, data: Encoded[DesignMatrix], run: Run, start: LinearModel | None = None, tolerance: float = TOLERANCE
    ) -> LinearModel:
        """The classifier before calibration turns its scores into log odds."""
        loss = SquaredHinge(data.classes)
        return monotone_fit(lambda data: fit_by_lbfgs(data, loss, 1 / self.cost, run, start, tolerance), data, loss)
