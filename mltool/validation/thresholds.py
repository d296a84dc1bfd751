"""Choosing the probability from which a row is called positive."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from mltool.core import spool
from mltool.core.arrays import Floats, Ints, Mask

MAXIMISED = ("f1", "balanced_accuracy", "mcc", "accuracy")
BOUNDED = ("recall", "sensitivity", "precision", "specificity")
PARTS = 10


class Costs(Struct, frozen=True):
    fn: float  # Of a positive row that is missed.
    fp: float  # Of a false alarm.


class Rule(Struct, frozen=True):
    """The best value of a metric, a floor under it, or with `costs` the lowest cost."""

    metric: str
    floor: float | None = None
    costs: Costs | None = None


class Cuts(NamedTuple):
    """Every different way to cut some rows, from calling none positive to calling all."""

    thresholds: Floats
    hits: Floats
    alarms: Floats

    @classmethod
    def of(cls, is_positive: Mask, chances: Floats) -> "Cuts":
        order = np.argsort(-chances)
        is_positive, levels = is_positive[order], spool.taken(chances, order)
        del order
        ends = spool.kept(np.flatnonzero(np.diff(levels, append=-1)))
        levels, hits = spool.taken(levels, ends), spool.taken(np.cumsum(is_positive, dtype=np.float64), ends)
        between = spool.kept(np.maximum((levels[:-1] + levels[1:]) / 2, np.nextafter(levels[1:], 1)))
        parts = ([np.ones(1), between, np.zeros(1)], [np.zeros(1), hits], [np.zeros(1), ends + 1 - hits])
        return cls(*map(spool.joined, parts))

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
        return top / np.maximum(bottom, 1)


def best_threshold(rule: Rule, is_positive: Mask, chances: Floats) -> tuple[float, bool]:
    """With whether it meets the rule's floor. If none does, it is the one that comes nearest."""
    cuts = Cuts.of(is_positive, chances)
    if rule.costs:
        return float(cuts.thresholds[np.argmin(rule.costs.fp * cuts.alarms - rule.costs.fn * cuts.hits)]), True
    values = cuts.values(rule.metric)
    if rule.floor is None or values.max() < rule.floor:
        return float(cuts.thresholds[values.argmax()]), rule.floor is None
    # Of those that meet it: the fewest false alarms under a floor on recall, and otherwise the most hits.
    gains = -cuts.alarms + cuts.hits / (cuts.hits[-1] + 1) if rule.metric in BOUNDED[:2] else cuts.hits
    return float(cuts.thresholds[np.where(values >= rule.floor, gains, -np.inf).argmax()]), True


def thresholds_from_others(rule: Rule, is_positive: Mask, chances: Floats, units: Ints) -> Floats:
    """For each row, a threshold that neither it nor another row of its unit helped to choose."""
    parts, thresholds = np.unique(units, return_inverse=True)[1] % PARTS, np.full(len(units), 0.5)
    for part in range(parts.max() + 1):
        if (others := parts != part).any():
            thresholds[~others] = best_threshold(rule, is_positive[others], chances[others])[0]
    return thresholds
