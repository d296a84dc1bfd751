"""Probabilities for classifiers that only score each class, from the scores of rows that they did not learn from.

This is Platt's method (1999) for any number of classes: a softmax with one slope, and an intercept for each class.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from mltool.algorithms.fitting import trial_folds
from mltool.algorithms.linear.descent import minimize
from mltool.algorithms.losses import predictions
from mltool.core.arrays import Floats, Ints
from mltool.core.errors import require
from mltool.interfaces.learner import Encoded
from mltool.runtime.run import Run
from mltool.validation.folds import Fold

LONGEST_ODDS = 20.0  # As a logarithm. No class is ever impossible.


class Calibration(Struct, frozen=True, forbid_unknown_fields=True):
    slope: float
    intercepts: Floats

    def probabilities(self, scores: Floats) -> Floats:
        """From a row of scores for each class. A class that training lacked scores minus infinity."""
        require(self.intercepts.shape == (len(scores),), "its calibration does not match its classes")
        return predictions("logit", _log_odds(self.slope, scores) + self.intercepts[:, None])


def labelled_folds(data: Encoded[Any], run: Run) -> list[Fold]:
    labelled = np.flatnonzero(~np.isnan(data.y))
    folds = trial_folds(replace(data.dataset, columns=[]).take(labelled), run)
    return [Fold(labelled[train], labelled[held]) for train, held in folds]


def calibrate(score_held_out: Callable[[Fold, Run], Floats], data: Encoded[Any], slope: float, run: Run) -> Calibration:
    """`slope` is a guess, which counts where there are few rows."""
    folds = labelled_folds(data, run)
    if not folds:
        return Calibration(slope, np.zeros(data.classes))
    scores = np.hstack(run.each(score_held_out, folds))
    rows = np.concatenate([fold.held_out for fold in folds])
    y = data.y[rows].astype(np.int64)
    could_be_right = np.isfinite(scores[y, np.arange(len(y))])
    return _fitted(scores, y, data.dataset.row_weights()[rows] * could_be_right, slope)


def _log_odds(slope: float, scores: Floats) -> Floats:
    return np.maximum(slope * (scores - scores.max(axis=0)), -LONGEST_ODDS)


def _fitted(scores: Floats, y: Ints, weights: Floats, guess: float) -> Calibration:
    """Unit normal priors on the intercepts and the slope's logarithm keep separable scores from certainty."""
    truth = np.arange(len(scores))[:, None] == y

    def calibration(point: Floats) -> Calibration:
        return Calibration(guess * float(np.exp(min(point[0], 30))), point[1:].clip(-30, 30))

    def objective(point: Floats) -> tuple[float, Floats]:
        tried = calibration(point)
        odds, chances = _log_odds(tried.slope, scores), tried.probabilities(scores).T
        misses = (chances - truth) * weights
        gradient = np.append(np.vdot(misses, odds * (odds > -LONGEST_ODDS)), misses.sum(axis=1))
        return float(point @ point / 2 - weights @ np.log(chances[y, np.arange(len(y))])), gradient + point

    curvatures = 1 + np.append(weights.sum(), truth @ weights) / 4
    return calibration(minimize(objective, np.zeros(len(curvatures)), lambda gradient: gradient / curvatures, Run()))
