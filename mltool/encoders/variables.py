"""Ways to read a column as a variable with a few levels."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any, Self

import numpy as np
from msgspec import Struct

from mltool.core.arrays import Array, Codes, Floats, column_groups, spread_sample
from mltool.encoders.binning import MAX_BINS
from mltool.encoders.calendar import calendar_parts
from mltool.encoders.one_hot import OneHot, renumbering
from mltool.interfaces.dataset import Categories, Dates, Numbers, Words
from mltool.kernels.counting import code_ranges, find_ranges
from mltool.tables.cells.dates import spelled_day

SAMPLE_ROWS = 20_000


class Variable(Struct, frozen=True, tag_field="kind", tag=str.lower):
    """Its methods take the dataset's column number `source`."""

    source: int

    @property
    def size(self) -> int:
        return 2

    @classmethod
    def code(cls, variables: Sequence[Any], columns: list[Any], codes: Codes) -> None:
        """Write a row of `codes` for each of some variables of this kind: the levels, or -1 for a gap."""
        for variable, row in zip(variables, codes, strict=True):
            row[:] = variable.codes(columns[variable.source])

    def codes(self, column: Any) -> Array:
        """For a kind that gains nothing by coding many at once."""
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
        return renumbering(self.kept, len(column.categories))[column.codes]

    def traits(self, column: Categories) -> list[str]:
        return [f"{column.name}={column.categories[code]}" for code in self.kept]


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
    def fit(cls, sources: list[int], columns: list[Any], most: int) -> list[Self]:
        """Of about equal counts, except that a very common value fills one range and leaves the others for the rest."""
        if not sources:
            return []
        rows = len(columns[sources[0]].values)
        sample, sizes = spread_sample(rows, SAMPLE_ROWS), np.ones(len(sources), np.int64)
        lows, highs = np.zeros((2, len(sources), most))
        for group in column_groups(len(sources), min(rows, SAMPLE_ROWS)):
            samples = np.array([columns[source].values[sample] for source in sources[group]])
            samples.sort()
            find_ranges(samples, lows[group], highs[group], sizes[group])
        found = zip(sources, lows, highs, sizes.tolist(), strict=True)
        return [cls(source, low[:size], high[:size]) for source, low, high, size in found]

    @property
    def size(self) -> int:
        return len(self.lows)

    @classmethod
    def code(cls, variables: Sequence[Any], columns: list[Any], codes: Codes) -> None:
        values = [np.ascontiguousarray(columns[one.source].values) for one in variables]
        code_ranges(values, [one.lows for one in variables], [one.highs for one in variables], codes)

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

    @classmethod
    def code(cls, variables: Sequence[Any], columns: list[Any], codes: Codes) -> None:
        for source, run in groupby(range(len(variables)), lambda place: variables[place].source):
            places = list(run)
            words = np.array([variables[place].word for place in places], np.int32)
            codes[places] = OneHot.of(columns[source], words).dense(np.uint8)

    def name(self, column: Words) -> str:
        return f"{column.name} has {column.vocabulary[self.word]}"

    def traits(self, column: Words) -> list[str]:
        return [f"{column.name} lacks {column.vocabulary[self.word]}", self.name(column)]
