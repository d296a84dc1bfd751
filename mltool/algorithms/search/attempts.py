"""When a searcher has stalled, and when fresh starts agree well enough to call a search converged."""

import math

import numpy as np
from msgspec import Struct, field
from msgspec.structs import replace

from mltool.core.arrays import Floats
from mltool.interfaces.searcher import Population

# Each is a share of the value itself, and a share of the scale for values near zero.
PROGRESS = (1e-13, 1e-20)
AGREEMENT = (1e-7, 1e-9)


class Attempt(Struct, frozen=True, forbid_unknown_fields=True):
    """One run of a searcher from a random start. A mark is a violation and a value."""

    restarts: int = 0
    finds: int = 0  # Earlier attempts that ended at the best mark so far.
    to_match: Floats = field(default_factory=lambda: np.full(2, np.inf))  # That mark.
    scale: float = 0.0  # How much the first values differed, up to 1.
    records: Floats = field(default_factory=lambda: np.full((2, 2), np.inf))  # A generation's best and median marks.
    idle: int = 0  # Generations since a record.
    spent: int = 0

    def after(self, scored: Population, spent: int, old_best: Population | None, best: Population) -> "Attempt":
        """The median counts too, since a population may improve for long while its best stands still."""
        rows = scored.order()[[0, len(scored) // 2]]
        marks = np.column_stack([scored.violations[rows], scored.values[rows, 0]]).tolist()
        spread = abs(marks[1][1] - marks[0][1])
        scale = self.scale or (spread if spread < 1 else 1.0)
        records = self.records.tolist()
        broken = [_is_ahead(mark, record, scale, PROGRESS) for mark, record in zip(marks, records, strict=True)]
        front_moved = len(best) > 1 and not (old_best and np.array_equal(old_best.values, best.values))
        return replace(
            self,
            finds=0 if front_moved else self.finds,
            scale=scale,
            records=np.array([marks[row] if broken[row] else records[row] for row in range(2)]),
            idle=0 if any(broken) or front_moved else self.idle + 1,
            spent=self.spent + spent,
        )

    def restarted(self, best: Population) -> "Attempt":
        """An attempt that tried nothing new, or left a front as it was, also speaks for convergence."""
        mark, to_match = self.records[0].tolist(), self.to_match.tolist()
        if len(best) > 1 or not self.spent:
            finds = self.finds + 1
        elif _is_ahead(mark, to_match, self.scale, AGREEMENT):
            finds, to_match = 1, mark
        else:
            finds = self.finds + (math.isfinite(mark[0]) and not _is_ahead(to_match, mark, self.scale, AGREEMENT))
        return Attempt(self.restarts + 1, finds, np.array(to_match), self.scale)


def _is_ahead(mark: list[float], other: list[float], scale: float, tolerance: tuple[float, float]) -> bool:
    if not mark[0] and other[0]:
        return True
    part = 0 if mark[0] or other[0] else 1
    return mark[part] + tolerance[0] * abs(mark[part]) + tolerance[1] * scale < other[part]
