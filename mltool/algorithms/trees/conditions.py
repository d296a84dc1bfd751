"""What a path through a tree says about each feature, and how to put that in the user's own terms."""

import math
from collections.abc import Iterator
from typing import NamedTuple, TypeAlias

import numpy as np

from mltool.algorithms.trees.trees import Trees
from mltool.core.arrays import Array, Mask
from mltool.interfaces.output_features import OutputFeature
from mltool.kernels.nodes import MISSING_BOTH, MISSING_LEFT

EXTREME = np.finfo(float).max  # A threshold of this size parts missing values from all values.
SHORT_LIST = 3


class SplitCondition(NamedTuple):
    """The values of one feature that are let through."""

    low: float = -EXTREME  # Not itself included.
    high: float = EXTREME
    members: int = -1  # A bit for each category.
    allows_missing: bool = True

    def after(self, trees: Trees, node: int, left: bool) -> "SplitCondition":
        """The condition on one side of a split. A missing value that takes both branches goes unmentioned."""
        side = int(trees.missing_sides[node])
        allows_missing = self.allows_missing and side != MISSING_BOTH and (side == MISSING_LEFT) == left
        if (index := trees.set_indices[node]) >= 0:
            members = int.from_bytes(trees.category_sets[index].tobytes(), "little")
            return self._replace(members=self.members & (members if left else ~members), allows_missing=allows_missing)
        threshold = float(trees.thresholds[node])
        if left:
            return self._replace(high=min(self.high, threshold), allows_missing=allows_missing)
        return self._replace(low=max(self.low, threshold), allows_missing=allows_missing)

    def holds(self, values: Array) -> Mask:
        """Which values meet the condition."""
        is_missing = np.isnan(values)
        if self.members == -1:
            return np.where(is_missing, self.allows_missing, (self.low < values) & (values <= self.high))
        members = np.array([bool(self.members >> code & 1) for code in range(255)] + [self.allows_missing])
        return np.asarray(members[np.where(is_missing, 255, values).astype(np.int64)])

    def spelled(self, feature: OutputFeature) -> str:
        """The condition as text, such as "30 < age <= 45"."""
        name = feature.name
        if feature.kind == "word":
            return f"{feature.column} {'has' if self.low > 0 else 'lacks'} {feature.category!r}"
        test = self._categories(feature) if feature.kind == "category" else self._range(feature)
        if test is None:
            return f"{name} is empty"
        return test + " or empty" * self.allows_missing if test else f"{name} is not empty"

    def _categories(self, feature: OutputFeature) -> str | None:
        inside = [label for code, label in enumerate(feature.categories) if self.members >> code & 1]
        outside = [label for code, label in enumerate(feature.categories) if not self.members >> code & 1]
        if not inside or not outside:
            return "" if inside else None
        if len(inside) > max(len(outside), SHORT_LIST):
            return f"{feature.name} " + (
                f"!= {outside[0]}" if len(outside) == 1 else f"not in {{{', '.join(outside)}}}"
            )
        return f"{feature.name} " + (f"= {inside[0]}" if len(inside) == 1 else f"in {{{', '.join(inside)}}}")

    def _range(self, feature: OutputFeature) -> str | None:
        if self.low >= self.high:
            return None
        if self.high == EXTREME:
            return "" if self.low == -EXTREME else f"{feature.name} > {_value(self.low, feature)}"
        floor = "" if self.low == -EXTREME else f"{_value(self.low, feature)} < "
        return f"{floor}{feature.name} <= {_value(self.high, feature)}"


def _value(threshold: float, feature: OutputFeature) -> str:
    """A threshold as text. Where values are whole, the one at or below the threshold draws the same line."""
    if feature.kind == "ordinal":
        return feature.categories[math.floor(threshold)]
    if feature.kind == "date":
        return str(np.datetime64(math.floor(threshold), "D"))
    if feature.kind == "datetime":
        return str(np.datetime64(math.floor(threshold * 86_400 + 0.01), "s")).replace("T", " ")
    return f"{threshold:.{8 if abs(threshold) < 1e6 else 15}g}"


DecisionPath: TypeAlias = dict[int, SplitCondition]  # By feature, in the order of first use.


def branches(trees: Trees, node: int, path: DecisionPath, has_missing: Mask) -> Iterator[tuple[int, DecisionPath]]:
    """The children of a split and their paths. Splits in a row on one feature count as one with many branches.

    Missing values are mentioned only for the features of `has_missing`.
    """
    feature = int(trees.features[node])
    pending = [(node, path.get(feature, SplitCondition(allows_missing=bool(has_missing[feature]))))]
    while pending:
        node, condition = pending.pop()
        if (left := int(trees.lefts[node])) and trees.features[node] == feature:
            pending += [
                (left + 1, condition.after(trees, node, left=False)),
                (left, condition.after(trees, node, left=True)),
            ]
        else:
            yield node, {**path, feature: condition}
