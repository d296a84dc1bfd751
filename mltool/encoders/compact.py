"""Points in about the room of their table: categories and words become coordinates only when rows are asked for."""

from typing import Self

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from mltool.core.arrays import Codes, Floats, Ints, Rows
from mltool.core.errors import require_match
from mltool.encoders.one_hot import OneHot
from mltool.interfaces.dataset import MISSING, Categories, Words
from mltool.kernels.neighbours import reorder_rows, write_marks


class SparseColumn(Struct, frozen=True, forbid_unknown_fields=True):
    """One column's categories or words. A row's marks make a vector of length one, from which `means` is taken."""

    indicators: OneHot  # The one after the last coordinate stands for a gap.
    means: Floats

    def __post_init__(self) -> None:
        require_match(self.means.ndim == self.indicators.starts.ndim == self.indicators.ids.ndim == 1, "marks")

    @classmethod
    def of(cls, column: Categories | Words, kept: Codes, means: Floats) -> Self:
        return cls(OneHot.of(column, np.append(kept, MISSING)), means)

    def take(self, rows: Ints) -> Self:
        return replace(self, indicators=self.indicators.take(rows))

    def write(self, rows: Rows, points: Floats, place: int, skipped: int = 0) -> None:
        """Into the columns of `points` from `place` on, as many coordinates as fit after the `skipped` ones."""
        starts, ids = self.indicators.starts, self.indicators.ids
        write_marks(starts[:-1][rows], starts[1:][rows], ids, self.means, skipped, points, place)


class CompactPoints:
    def __init__(self, numbers: Floats, marks: list[SparseColumn]) -> None:
        """`numbers` are the first coordinates of each point."""
        require_match(numbers.ndim == 2 and all(len(one.indicators) == len(numbers) for one in marks), "points")
        self.numbers, self.marks = numbers, marks
        self.shape = len(numbers), numbers.shape[1] + sum(len(one.means) for one in marks)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: Rows) -> Floats:
        numbers = self.numbers[rows]
        if numbers.shape[1] == self.shape[1]:
            return numbers
        points = np.empty((len(numbers), self.shape[1]))
        points[:, : numbers.shape[1]] = numbers
        write_last(self.marks, rows, points)
        return points

    def coordinate(self, index: int, rows: Ints) -> Floats:
        if index < self.numbers.shape[1]:
            return self.numbers[rows, index]
        values, skipped = np.empty((len(rows), 1)), index - self.numbers.shape[1]
        for one in self.marks:
            if 0 <= skipped < len(one.means):
                one.write(rows, values, 0, skipped)
            skipped -= len(one.means)
        return values[:, 0]

    def take(self, rows: Ints) -> "CompactPoints":
        return CompactPoints(self.numbers.take(rows, axis=0), [one.take(rows) for one in self.marks])

    def reorder(self, order: Ints) -> None:
        reorder_rows(self.numbers, order)
        self.marks = [one.take(order) for one in self.marks]


def write_last(marks: list[SparseColumn], rows: Rows, points: Floats) -> None:
    """The coordinates that follow the numbers."""
    place = points.shape[1]
    for one in reversed(marks):
        place -= len(one.means)
        one.write(rows, points, place)
