"""Choosing the probability from which a row is called positive."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from mltool.core.arrays import Floats, Ints, Mask
from mltool.runtime import spill
from mltool.validation.metrics import CLASS_SPECIFIC

MAXIMISED = ("f1", "balanced_accuracy", "mcc", "accuracy")
BOUNDED = ("recall", "sensitivity", "precision", "specificity")
PARTS = 10


class Costs(Struct, frozen=True):
    fn: float  # Of a positive row that is missed.
    fp: float  # Of a false alarm.


class ThresholdRule(Struct, frozen=True):
    """The best value of a metric, a floor under it, or with `costs` the lowest cost."""

    metric: str
    floor: float | None = None
    costs: Costs | None = None

    @property
    def depends_on_positive(self) -> bool:
        """Whether the rule would cut elsewhere if the other class were the positive one."""
        return self.costs.fn != self.costs.fp if self.costs else self.metric in CLASS_SPECIFIC


class ThresholdCurve(NamedTuple):
    """Every different way to cut some rows, from calling none positive to calling all."""

    thresholds: Floats
    hits: Floats
    alarms: Floats

    @classmethod
    def of(cls, is_positive: Mask, chances: Floats, weights: Floats | None = None) -> "ThresholdCurve":
        order = np.argsort(-chances)
        is_positive, levels = is_positive[order], spill.take(chances, order)
        weights = None if weights is None else spill.take(weights, order)
        del order
        ends = spill.keep(np.flatnonzero(np.diff(levels, append=-1)))
        levels = spill.take(levels, ends)
        hits, alarms = (
            spill.take(np.cumsum(rows if weights is None else rows * weights, dtype=np.float64), ends)
            for rows in (is_positive, ~is_positive)
        )
        between = spill.keep(np.maximum((levels[:-1] + levels[1:]) / 2, np.nextafter(levels[1:], 1)))
        parts = ([np.ones(1), between, np.zeros(1)], [np.zeros(1), hits], [np.zeros(1), alarms])
        return cls(*map(spill.concatenate, parts))

    def values(self, metric: str) -> Floats:
        tp, fp = self.hits, self.alarms
        fn, tn = tp[-1] - tp, fp[-1] - fp
        ratios: dict[str, Callable[[], tuple[Floats, Floats]]] = {
            "f1": lambda: (2 * tp, 2 * tp + fp + fn),
            "balanced_accuracy": lambda: (tp * (tn + fp) + tn * (tp + fn), 2 * (tp + fn) * (tn + fp)),
            "mcc": lambda: (tp * tn - fp * fn, np.sqrt((tp + fp) * (tp + fn) * (tn + fp) * (tn + fn))),
            "accuracy": lambda: (tp + tn, tp + tn + fp + fn),
            "recall": lambda: (tp, tp + fn),
            "sensitivity": lambda: (tp, tp + fn),
            "precision": lambda: (tp, tp + fp),
            "specificity": lambda: (tn, tn + fp),
        }
        top, bottom = ratios[metric]()
        return top / np.where(bottom > 0, bottom, 1)


def best_threshold(
    rule: ThresholdRule, is_positive: Mask, chances: Floats, weights: Floats | None = None
) -> tuple[float, bool]:
    """With whether it meets the rule's floor. If none does, it is the one that comes nearest."""
    cuts = ThresholdCurve.of(is_positive, chances, weights)
    if rule.costs:
        return float(cuts.thresholds[np.argmin(rule.costs.fp * cuts.alarms - rule.costs.fn * cuts.hits)]), True
    values = cuts.values(rule.metric)
    if rule.floor is None or values.max() < rule.floor:
        return float(cuts.thresholds[values.argmax()]), rule.floor is None
    # Of those that meet it: the fewest false alarms under a floor on recall, and otherwise the most hits.
    allowed = values >= rule.floor
    if rule.metric in BOUNDED[:2]:
        allowed &= cuts.alarms == cuts.alarms[allowed].min()
    return float(cuts.thresholds[np.where(allowed, cuts.hits, -np.inf).argmax()]), True


def thresholds_from_others(
    rule: ThresholdRule, is_positive: Mask, chances: Floats, units: Ints, weights: Floats | None = None
) -> Floats:
    """For each row, a threshold that neither it nor another row of its unit helped to choose."""
    parts, thresholds = np.unique(units, return_inverse=True)[1] % PARTS, np.full(len(units), 0.5)
    for part in range(parts.max() + 1):
        if (others := parts != part).any():
            own_weights = None if weights is None else weights[others]
            thresholds[~others] = best_threshold(rule, is_positive[others], chances[others], own_weights)[0]
    return thresholds
