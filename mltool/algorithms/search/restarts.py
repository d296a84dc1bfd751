"""Restarts: when a searcher has stalled, and when restarts agree well enough to call a search converged."""

import math
from typing import NamedTuple

import numpy as np
from msgspec import Struct, field
from msgspec.structs import replace

from mltool.core.arrays import Floats
from mltool.interfaces.searcher import Population


class _Tolerance(NamedTuple):
    relative: float  # A fraction of the value itself.
    near_zero: float  # A fraction of the attempt's scale.


PROGRESS = _Tolerance(relative=1e-13, near_zero=1e-20)  # The least gain that counts as an improvement.
AGREEMENT = _Tolerance(relative=1e-7, near_zero=1e-9)  # Within this, two attempts found the same optimum.


class Attempt(Struct, frozen=True, forbid_unknown_fields=True):
    """One run of a searcher from a random start. A fitness is a pair: the constraint violation and the value."""

    restarts: int = 0
    finds: int = 0  # Earlier attempts that ended at the best fitness so far.
    best_fitness: Floats = field(default_factory=lambda: np.full(2, np.inf), name="to_match")  # That fitness.
    scale: float = 0.0  # How much the first values differed, up to 1.
    # The best that a generation's best fitness has been, and the best that its median has been.
    records: Floats = field(default_factory=lambda: np.full((2, 2), np.inf))
    stalled: int = field(default=0, name="idle")  # Generations since a record.
    evaluations: int = field(default=0, name="spent")
    repeats: int = 0  # Earlier attempts that ended at a worse fitness, and tried no new point on the way.

    def after(self, scored: Population, spent: int, old_best: Population | None, best: Population) -> "Attempt":
        """The attempt after one more generation.

        The median counts too, since a population may improve for long while its best stands still.
        """
        rows = scored.order()[[0, len(scored) // 2]]
        fitnesses = np.column_stack([scored.violations[rows], scored.values[rows, 0]]).tolist()
        (_, best_value), (_, median_value) = fitnesses
        spread = abs(median_value - best_value)
        scale = self.scale or (spread if spread < 1 else 1.0)
        records = self.records.tolist()
        improved = [
            _is_better(fitness, record, scale, PROGRESS) for fitness, record in zip(fitnesses, records, strict=True)
        ]
        front_moved = len(best) > 1 and not (old_best and np.array_equal(old_best.values, best.values))
        return replace(
            self,
            finds=0 if front_moved else self.finds,
            scale=scale,
            records=np.array([fitnesses[row] if improved[row] else records[row] for row in range(2)]),
            stalled=0 if any(improved) or front_moved else self.stalled + 1,
            evaluations=self.evaluations + spent,
        )

    def restarted(self, best: Population) -> "Attempt":
        """The next attempt, which counts this one if it ended at the best fitness so far.

        An attempt that left a Pareto front as it was also speaks for convergence.
        """
        fitness = self.records[0].tolist()
        best_fitness = self.best_fitness.tolist()
        finds = self.finds
        repeats = self.repeats
        if len(best) > 1:
            finds += 1
        elif _is_better(fitness, best_fitness, self.scale, AGREEMENT):
            finds = 1
            repeats = 0
            best_fitness = fitness
        elif math.isfinite(fitness[0]) and not _is_better(best_fitness, fitness, self.scale, AGREEMENT):
            finds += 1
        elif not self.evaluations:
            repeats += 1
        return Attempt(
            restarts=self.restarts + 1,
            finds=finds,
            best_fitness=np.array(best_fitness),
            scale=self.scale,
            repeats=repeats,
        )

    def agrees_with(self, best: Population) -> bool:
        """Whether the fitness at which the earlier attempts agreed is as good as this point's."""
        fitness = [float(best.violations[0]), float(best.values[0, 0])]
        is_front = best.values.shape[1] > 1
        return is_front or not _is_better(fitness, self.best_fitness.tolist(), self.scale, AGREEMENT)


def _is_better(fitness: list[float], other: list[float], scale: float, tolerance: _Tolerance) -> bool:
    """Whether a fitness is better than the other by more than the tolerance. Feasibility comes first."""
    violation, value = fitness
    other_violation, other_value = other
    if not violation and other_violation:
        return True
    ours, theirs = (violation, other_violation) if violation or other_violation else (value, other_value)
    return ours + tolerance.relative * abs(ours) + tolerance.near_zero * scale < theirs
