"""What a path through a tree says about each feature, and how to put that in the user's own terms."""

import math
from collections.abc import Iterator
from typing import NamedTuple, TypeAlias

import numpy as np

from mltool.algorithms.trees.trees import Trees
from mltool.core.arrays import Array, Mask
from mltool.encoders.tree import Meaning
from mltool.kernels.nodes import GAPS_BOTH, GAPS_LEFT

EXTREME = np.finfo(float).max  # A threshold of this size parts gaps from all values.
SHORT_LIST = 3


class Condition(NamedTuple):
    """The values of one feature that are let through."""

    low: float = -EXTREME  # Not itself included.
    high: float = EXTREME
    members: int = -1  # A bit for each category.
    gaps: bool = True

    def after(self, trees: Trees, node: int, left: bool) -> "Condition":
        """What is left of this on one side of a split. Gaps that training never met go unmentioned."""
        side = int(trees.gap_sides[node])
        gaps = self.gaps and side != GAPS_BOTH and (side == GAPS_LEFT) == left
        if (index := trees.set_indices[node]) >= 0:
            members = int.from_bytes(trees.category_sets[index].tobytes(), "little")
            return self._replace(members=self.members & (members if left else ~members), gaps=gaps)
        threshold = float(trees.thresholds[node])
        if left:
            return self._replace(high=min(self.high, threshold), gaps=gaps)
        return self._replace(low=max(self.low, threshold), gaps=gaps)

    def holds(self, values: Array) -> Mask:
        gaps = np.isnan(values)
        if self.members == -1:
            return np.where(gaps, self.gaps, (self.low < values) & (values <= self.high))
        members = np.array([bool(self.members >> code & 1) for code in range(255)] + [self.gaps])
        return np.asarray(members[np.where(gaps, 255, values).astype(np.int64)])

    def spelled(self, meaning: Meaning) -> str:
        name = meaning.name
        if meaning.kind == "word":
            return f"{name} {'has' if self.low > 0 else 'lacks'} {meaning.labels[0]!r}"
        test = self._categories(meaning) if meaning.kind == "category" else self._range(meaning)
        if test is None:
            return f"{name} is empty"
        return test + " or empty" * self.gaps if test else f"{name} is not empty"

    def _categories(self, meaning: Meaning) -> str | None:
        inside = [label for code, label in enumerate(meaning.labels) if self.members >> code & 1]
        outside = [label for code, label in enumerate(meaning.labels) if not self.members >> code & 1]
        if not inside or not outside:
            return "" if inside else None
        if len(inside) > max(len(outside), SHORT_LIST):
            return f"{meaning.name} " + (
                f"!= {outside[0]}" if len(outside) == 1 else f"not in {{{', '.join(outside)}}}"
            )
        return f"{meaning.name} " + (f"= {inside[0]}" if len(inside) == 1 else f"in {{{', '.join(inside)}}}")

    def _range(self, meaning: Meaning) -> str | None:
        if self.low >= self.high:
            return None
        if self.high == EXTREME:
            return "" if self.low == -EXTREME else f"{meaning.name} > {_value(self.low, meaning)}"
        floor = "" if self.low == -EXTREME else f"{_value(self.low, meaning)} < "
        return f"{floor}{meaning.name} <= {_value(self.high, meaning)}"


def _value(threshold: float, meaning: Meaning) -> str:
    """Where values are whole, the one at or below the threshold draws the same line."""
    if meaning.kind == "calendar":
        return meaning.labels[math.floor(threshold)]
    if meaning.kind == "day":
        return str(np.datetime64(math.floor(threshold), "D"))
    if meaning.kind == "moment":
        return str(np.datetime64(math.floor(threshold * 86_400 + 0.01), "s")).replace("T", " ")
    return f"{threshold:.{8 if abs(threshold) < 1e6 else 15}g}"


Path: TypeAlias = dict[int, Condition]  # By feature, in the order of first use.


def branches(trees: Trees, node: int, path: Path) -> Iterator[tuple[int, Path]]:
    """The children of a split and their paths. Splits in a row on one feature count as one with many branches."""
    feature = int(trees.features[node])
    pending = [(node, path.get(feature, Condition()))]
    while pending:
        node, condition = pending.pop()
        if (left := int(trees.lefts[node])) and trees.features[node] == feature:
            pending += [(left + 1, condition.after(trees, node, False)), (left, condition.after(trees, node, True))]
        else:
            yield node, {**path, feature: condition}
