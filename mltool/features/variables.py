"""Ways to read a column as a variable with a few levels."""

from typing import Any, Self

import numpy as np
from msgspec import Struct

from mltool.core.arrays import Array, Codes, Floats, run_starts, sorted_sample
from mltool.core.dataset import Categories, Dates, Numbers, Words
from mltool.features.binning import MAX_BINS
from mltool.features.calendar import calendar_parts
from mltool.features.indicators import renumbering
from mltool.kernels.binning import assign_bins
from mltool.tables.cells.dates import spelled_day

SAMPLE_ROWS = 20_000


class Variable(Struct, frozen=True, tag_field="kind", tag=str.lower):
    """Its methods take the dataset's column number `source`."""

    source: int

    @property
    def size(self) -> int:
        return 2

    def codes(self, column: Any) -> Array:
        """Each row's level, or -1 for a gap."""
        raise NotImplementedError

    def name(self, column: Any) -> str:
        return str(column.name)

    def traits(self, column: Any) -> list[str]:
        """What each level says of a row."""
        raise NotImplementedError


class Levels(Variable, frozen=True):
    kept: Codes

    @property
    def size(self) -> int:
        return len(self.kept)

    def codes(self, column: Categories) -> Array:
        return renumbering(self.kept, len(column.levels))[column.codes]

    def traits(self, column: Categories) -> list[str]:
        return [f"{column.name}={column.levels[code]}" for code in self.kept]


class CalendarPart(Levels, frozen=True):
    part: int

    def codes(self, column: Any) -> Array:
        return super().codes(calendar_parts(column)[self.part])

    def name(self, column: Dates) -> str:
        return self._blank(column).name

    def traits(self, column: Any) -> list[str]:
        return super().traits(self._blank(column))

    def _blank(self, column: Dates) -> Categories:
        return calendar_parts(column.take(slice(0)))[self.part]


class Ranges(Variable, frozen=True):
    """The lowest and highest value seen in each range. A new value goes to the nearest."""

    lows: Floats
    highs: Floats

    def __post_init__(self) -> None:
        if not self.lows.shape == self.highs.shape == (self.size,) or not 1 <= self.size <= MAX_BINS:
            raise ValueError("its ranges do not match")

    @classmethod
    def fit(cls, source: int, values: Floats, most: int) -> Self:
        """Of about equal counts, except that a very common value fills one range and leaves the others for the rest."""
        sample = sorted_sample(values, SAMPLE_ROWS)
        starts = run_starts(sample)
        distinct = sample[starts]
        if len(distinct) <= most:
            return cls(source, *[distinct if len(distinct) else np.zeros(1)] * 2)
        mass = counts = sample.searchsorted(distinct, "right") - starts
        while mass.max() > (fill := -(-mass.sum() // most)):
            mass = np.minimum(counts, fill)
        firsts = run_starts((2 * mass.cumsum() - mass) * most // (2 * mass.sum()))
        return cls(source, distinct[firsts], distinct[[*firsts[1:] - 1, -1]])

    @property
    def size(self) -> int:
        return len(self.lows)

    @property
    def edges(self) -> Floats:
        return self.highs[:-1] / 2 + self.lows[1:] / 2

    def codes(self, column: Numbers) -> Array:
        bins = np.empty(len(column.values), np.uint8)
        assign_bins(np.ascontiguousarray(column.values), self.edges, bins)
        return np.subtract(bins, 1, dtype=np.int32)

    def traits(self, column: Numbers) -> list[str]:
        def trait(index: int) -> str:
            low, high = _spelled(self.lows[index], column), _spelled(self.highs[index], column)
            if low == high:
                return f"={low}"
            return f" <= {high}" if index == 0 else f" >= {low}" if index == self.size - 1 else f" {low} to {high}"

        return [column.name + trait(index) for index in range(self.size)]


def _spelled(value: float, column: Numbers) -> str:
    if isinstance(column, Dates):
        return spelled_day(value, with_time=not value.is_integer())
    return f"{value:.15g}" if abs(value) >= 1e5 and value.is_integer() else f"{value:.7g}"


class Filled(Variable, frozen=True):
    """Whether a cell has a value at all."""

    def codes(self, column: Numbers | Categories) -> Array:
        return ~np.isnan(column.values) if isinstance(column, Numbers) else column.codes >= 0

    def name(self, column: Numbers | Categories) -> str:
        return f"{column.name} is filled"

    def traits(self, column: Numbers | Categories) -> list[str]:
        return [f"{column.name} is a gap", self.name(column)]


class Word(Variable, frozen=True):
    word: int

    def codes(self, column: Words) -> Array:
        present = np.zeros(len(column.starts), bool)
        present[np.searchsorted(column.starts, np.flatnonzero(column.ids == self.word), side="right")] = True
        return present[1:]

    def name(self, column: Words) -> str:
        return f"{column.name} has {column.vocabulary[self.word]}"

    def traits(self, column: Words) -> list[str]:
        return [f"{column.name} lacks {column.vocabulary[self.word]}", self.name(column)]
