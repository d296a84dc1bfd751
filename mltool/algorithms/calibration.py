"""Probability calibration, for classifiers that give only a score for each class.

This is Platt scaling (1999) for any number of classes: a softmax with one slope and an intercept for each class, fitted
to out-of-fold scores.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from mltool.algorithms.fitting import validation_folds
from mltool.algorithms.linear.lbfgs import minimize
from mltool.algorithms.losses import predictions
from mltool.core.arrays import Floats, Ints
from mltool.core.errors import require
from mltool.interfaces.learner import Encoded
from mltool.runtime.run import Run
from mltool.validation.folds import Fold

MAX_LOG_ODDS = 20.0  # Against a class, so that no probability is zero.


class Calibration(Struct, frozen=True, forbid_unknown_fields=True):
    """A fitted mapping from class scores to probabilities."""

    slope: float
    intercepts: Floats

    def probabilities(self, scores: Floats) -> Floats:
        """Return probabilities from `scores[class, row]`. A class that training lacked scores minus infinity."""
        require(self.intercepts.shape == (len(scores),), "its calibration does not match its classes")
        return predictions("logit", _log_odds(self.slope, scores) + self.intercepts[:, None])


def labelled_folds(data: Encoded[Any], run: Run) -> list[Fold]:
    """Return validation folds that contain only the rows with a target."""
    labelled = np.flatnonzero(~np.isnan(data.y))
    folds = validation_folds(replace(data.dataset, columns=[]).take(labelled), run)
    return [Fold(labelled[train], labelled[held_out]) for train, held_out in folds]


def calibrate(score_held_out: Callable[[Fold, Run], Floats], data: Encoded[Any], slope: float, run: Run) -> Calibration:
    """Fit a calibration to the scores that `score_held_out` gives for each fold's held-out rows.

    `slope` is the centre of the slope's prior, which matters where there are few rows.
    """
    folds = labelled_folds(data, run)
    if not folds:
        return Calibration(slope, np.zeros(data.classes))
    scores = np.hstack(run.each(score_held_out, folds))
    rows = np.concatenate([fold.held_out for fold in folds])
    y = data.y[rows].astype(np.int64)
    is_class_known = np.isfinite(scores[y, np.arange(len(y))])
    return _fit_calibration(scores, y, data.dataset.row_weights()[rows] * is_class_known, slope)


def _log_odds(slope: float, scores: Floats) -> Floats:
    return np.maximum(slope * (scores - scores.max(axis=0)), -MAX_LOG_ODDS)


def _fit_calibration(scores: Floats, y: Ints, weights: Floats, prior_slope: float) -> Calibration:
    """Fit by maximum a posteriori.

    Unit normal priors on the intercepts and the log slope keep separable scores from giving certainty.
    """
    one_hot = np.arange(len(scores))[:, None] == y

    def calibration(parameters: Floats) -> Calibration:
        return Calibration(prior_slope * float(np.exp(min(parameters[0], 30))), parameters[1:].clip(-30, 30))

    def objective(parameters: Floats) -> tuple[float, Floats]:
        candidate = calibration(parameters)
        log_odds = _log_odds(candidate.slope, scores)
        probabilities = candidate.probabilities(scores).T
        residuals = (probabilities - one_hot) * weights
        gradient = np.append(np.vdot(residuals, log_odds * (log_odds > -MAX_LOG_ODDS)), residuals.sum(axis=1))
        return float(
            parameters @ parameters / 2 - weights @ np.log(probabilities[y, np.arange(len(y))])
        ), gradient + parameters

    curvatures = 1 + np.append(weights.sum(), one_hot @ weights) / 4
    return calibration(minimize(objective, np.zeros(len(curvatures)), lambda gradient: gradient / curvatures, Run()))
