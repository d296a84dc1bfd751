"""Combining several models' predictions, with weights fitted on rows that they did not learn from.

A pool starts from the baseline and adds a share of each member's departure from it, in log chances for classes
(Genest and Zidek, 1986). The shares need not sum to one, so fitting them also calibrates the result: timid
members are amplified, and on noise the pool falls back on the baseline.
"""

from collections.abc import Iterable, Sequence

import numpy as np
from msgspec.structs import replace

from mltool.core.arrays import Floats, Ints, Mask
from mltool.interfaces.dataset import Dataset
from mltool.runtime.run import Goal
from mltool.validation.confidence_intervals import jackknife_margin
from mltool.validation.held_out_loss import held_out_loss

LEAST_PROBABILITY = 1e-15
PRIOR_ROWS = 20.0  # How firmly shares are drawn towards equal ones.
NEWTON_STEPS = 12
GREEDY_STEPS = 20
GAIN_PARTS = 10
CLEAR_GAIN = 1.5  # Times its 95% margin, since it is the best of many.
SMOOTH_METRICS = (None, "log_loss", "rmse", "mse", "r2")


def offset_from_baseline(said: Floats, baseline: Floats) -> Floats:
    return np.log(np.maximum(said, LEAST_PROBABILITY) / baseline) if baseline.shape[-1] > 1 else said - baseline


def from_departure(total: Floats, baseline: Floats) -> Floats:
    if baseline.shape[-1] == 1:
        return total + baseline
    odds = np.exp(total - total.max(axis=1, keepdims=True)) * baseline
    return odds / odds.sum(axis=1, keepdims=True)


def blended(predictions: Iterable[Floats], shares: Floats, baseline: Floats) -> Floats:
    total = sum(share * offset_from_baseline(said, baseline) for said, share in zip(predictions, shares, strict=True))
    return from_departure(np.asarray(total), baseline)


def baseline_of(dataset: Dataset) -> Floats:
    if not dataset.classes:
        return np.array([np.average(dataset.y, weights=dataset.weights)])
    counts = np.bincount(dataset.y.astype(np.int64), dataset.weights, dataset.classes) + 0.1
    return counts / counts.sum()


def blend_weights(truth: Dataset, predictions: Sequence[Floats], baseline: Floats, goal: Goal) -> Floats:
    """The baseline may be each row's own."""
    truth = replace(truth, columns=[])
    departures = np.array([offset_from_baseline(said, baseline) for said in predictions])
    weights = np.ones(len(truth)) if truth.weights is None else truth.weights / truth.weights.mean()
    shares = (_for_classes if truth.classes else _for_values)(truth.y, weights, departures, baseline)
    if truth.times is not None and not truth.classes and shares.sum() > 1:
        shares /= shares.sum()  # Members fall short of a growth that they have not seen, but a refit has seen it.
    return shares if goal.metric in SMOOTH_METRICS else _for_metric(shares, truth, departures, baseline, goal)


def _for_metric(usual: Floats, truth: Dataset, departures: Floats, baseline: Floats, goal: Goal) -> Floats:
    """Metrics of classes are jumpy, so their gain must be clear: chasing noise flatters even the other folds' score."""

    def loss(shares: Floats, rows: Ints | slice = slice(None)) -> float:
        said = from_departure(np.tensordot(shares, departures, 1), baseline)
        return held_out_loss(truth.take(rows), said[rows], goal)

    shares = usual
    for step in (1, 0.5, 0.25, 0.25, 0.1):  # Towards each member in turn, wherever the metric gains.
        shares = min([shares, *(shares + step * (np.eye(len(shares)) - shares))], key=loss)
    if shares is usual or not truth.classes:
        return shares
    if len(truth) < GAIN_PARTS:
        return usual
    samples = (np.flatnonzero(np.arange(len(truth)) % GAIN_PARTS != part) for part in range(GAIN_PARTS))
    gains = np.array([loss(usual, rows) - loss(shares, rows) for rows in samples])
    return shares if np.isfinite(gains).all() and gains.mean() > CLEAR_GAIN * jackknife_margin(gains) else usual


def _for_values(y: Floats, weights: Floats, departures: Floats, baseline: Floats) -> Floats:
    scale = float(np.abs(y - baseline[..., 0]).max()) or 1.0
    said, wanted = departures[:, :, 0] / scale, (y - baseline[..., 0]) / scale
    firmness = PRIOR_ROWS * float(np.average((said - wanted) ** 2, 1, weights).min()) + 1e-12 * len(y)
    curvature = (said * weights) @ said.T + firmness * np.eye(len(said))
    return _lowest_not_negative(curvature, (said * weights) @ wanted + firmness / len(said))


def _for_classes(y: Floats, weights: Floats, departures: Floats, baseline: Floats) -> Floats:
    count, rows, labels = len(departures), np.arange(len(y)), y.astype(np.int64)
    even, flat, pulls = np.full(count, 1 / count), departures.reshape(count, -1), departures[:, rows, labels] @ weights

    def loss_at(shares: Floats) -> tuple[float, Floats]:
        chances = from_departure(np.tensordot(shares, departures, 1), baseline)
        misses = -np.log(np.maximum(chances[rows, labels], 1e-300)) @ weights
        return float(misses + PRIOR_ROWS / 2 * np.square(shares - even).sum()), chances

    shares, (lowest, chances) = even, loss_at(even)
    for _ in range(NEWTON_STEPS):
        means = np.einsum("rk,mrk->mr", chances, departures)
        slope = means @ weights - pulls + PRIOR_ROWS * (shares - even)
        curvature = (flat * (chances * weights[:, None]).ravel()) @ flat.T - (means * weights) @ means.T
        curvature += PRIOR_ROWS * np.eye(count)
        step = _lowest_not_negative(curvature, curvature @ shares - slope) - shares
        while np.abs(step).max() > 1e-3 and (found := loss_at(shares + step))[0] >= lowest:
            step /= 2
        if np.abs(step).max() <= 1e-3:
            break
        shares, (lowest, chances) = shares + step, found
    return shares


def _lowest_not_negative(curvature: Floats, pull: Floats) -> Floats:
    """The minimum of a quadratic, with the most negative share held at zero until none is negative."""
    free: Mask = np.ones(len(pull), bool)
    while True:
        shares = np.zeros(len(pull))
        shares[free] = np.linalg.solve(curvature[np.ix_(free, free)], pull[free])
        if not shares.min() < 0:
            return shares
        free[shares.argmin()] = False


def greedy_weights(truth: Dataset, predictions: Sequence[Floats], goal: Goal) -> Floats:
    """For a plain weighted mean: members are added one at a time, each as often as it helps most."""
    picks, total = np.zeros(len(predictions)), np.zeros(predictions[0].shape)
    for count in range(1, GREEDY_STEPS + 1):
        best = int(np.argmin([held_out_loss(truth, (total + said) / count, goal) for said in predictions]))
        picks[best] += 1
        total += predictions[best]
    return picks / GREEDY_STEPS
