"""Ways to read a column as a discrete variable, which has a few categories."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any, ClassVar, Self

import numpy as np
from msgspec import Struct

from mltool.core.arrays import Array, Codes, Floats, column_groups, systematic_sample
from mltool.encoders.binning import MAX_BINS
from mltool.encoders.calendar import calendar_parts
from mltool.encoders.one_hot import OneHot, renumbering
from mltool.interfaces.dataset import Categories, Column, Dates, Numbers, Words
from mltool.interfaces.output_features import FeatureKind
from mltool.kernels.counting import code_ranges, find_ranges
from mltool.tables.cells.dates import format_day

SAMPLE_ROWS = 20_000


class DiscreteVariable(Struct, frozen=True, tag_field="kind"):
    """A discrete variable of one column. Its methods take the dataset's column number `source`."""

    source: int

    feature_kind: ClassVar[FeatureKind] = "category"

    @property
    def size(self) -> int:
        """The cardinality: how many categories the variable has."""
        return 2

    @classmethod
    def write_codes(cls, variables: Sequence[Any], columns: list[Any], codes: Codes) -> None:
        """Write a row of `codes` for each of some variables of this kind: the categories, or -1 for a missing value."""
        for variable, row in zip(variables, codes, strict=True):
            row[:] = variable.codes(columns[variable.source])

    def codes(self, column: Any) -> Array:
        """Each row's category, or -1. It serves the kinds that gain nothing by coding many variables at once."""
        raise NotImplementedError

    def name(self, column: Any) -> str:
        """The variable's name in reports."""
        return str(column.name)

    def label(self, column: Any, code: int) -> str:
        """What one category says of a row, such as "age <= 30"."""
        raise NotImplementedError


class CategoryLabels(Sequence[str]):
    """A variable's labels, written only when asked for, since reports show few of a wide table's."""

    def __init__(self, variable: DiscreteVariable, column: Column) -> None:
        self._variable = variable
        self._column = column

    def __len__(self) -> int:
        return self._variable.size

    def __getitem__(self, code: Any) -> Any:
        codes = range(len(self))[code]
        return (
            [self[variable] for variable in codes]
            if isinstance(codes, range)
            else self._variable.label(self._column, codes)
        )


class CategoryVariable(DiscreteVariable, frozen=True, tag="levels"):
    """The kept categories of a categorical column."""

    kept: Codes

    @property
    def size(self) -> int:
        return len(self.kept)

    def codes(self, column: Categories) -> Array:
        return renumbering(self.kept, len(column.categories))[column.codes]

    def label(self, column: Categories, code: int) -> str:
        return f"{column.name}={column.categories[self.kept[code]]}"


class CalendarVariable(CategoryVariable, frozen=True, tag="calendarpart"):
    """The month, day, weekday or hour of a date."""

    part: int

    feature_kind: ClassVar[FeatureKind] = "ordinal"

    def codes(self, column: Any) -> Array:
        return super().codes(calendar_parts(column)[self.part])

    def name(self, column: Dates) -> str:
        return self._empty_part(column).name

    def label(self, column: Any, code: int) -> str:
        return super().label(self._empty_part(column), code)

    def _empty_part(self, column: Dates) -> Categories:
        return calendar_parts(column.take(slice(0)))[self.part]


class BinnedVariable(DiscreteVariable, frozen=True, tag="ranges"):
    """A number discretised into bins, each known by its lowest and highest value. A new value goes to the nearest."""

    lows: Floats
    highs: Floats

    feature_kind: ClassVar[FeatureKind] = "ordinal"

    def __post_init__(self) -> None:
        if not self.lows.shape == self.highs.shape == (self.size,) or not 1 <= self.size <= MAX_BINS:
            raise ValueError("its bins do not match")

    @classmethod
    def fit(cls, sources: list[int], columns: list[Any], max_bins: int) -> list[Self]:
        """Quantile bins for some columns. A very common value fills one bin and leaves the others for the rest."""
        if not sources:
            return []
        rows = len(columns[sources[0]].values)
        sample = systematic_sample(rows, SAMPLE_ROWS)
        sizes = np.ones(len(sources), np.int64)
        lows, highs = np.zeros((2, len(sources), max_bins))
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
    def write_codes(cls, variables: Sequence[Any], columns: list[Any], codes: Codes) -> None:
        values = [np.ascontiguousarray(columns[variable.source].values) for variable in variables]
        code_ranges(
            values, [variable.lows for variable in variables], [variable.highs for variable in variables], codes
        )

    def label(self, column: Numbers, code: int) -> str:
        low = _spelled(self.lows[code], column)
        high = _spelled(self.highs[code], column)
        if low == high:
            return f"{column.name}={low}"
        if code == 0:
            return f"{column.name} <= {high}"
        return f"{column.name} >= {low}" if code == self.size - 1 else f"{column.name} {low} to {high}"


def _spelled(value: float, column: Numbers) -> str:
    if isinstance(column, Dates):
        return format_day(value, with_time=not value.is_integer())
    return f"{value:.15g}" if abs(value) >= 1e5 and value.is_integer() else f"{value:.7g}"


class PresenceVariable(DiscreteVariable, frozen=True, tag="filled"):
    """Whether a value is present: the opposite of a missing indicator."""

    def codes(self, column: Numbers | Categories) -> Array:
        return ~np.isnan(column.values) if isinstance(column, Numbers) else column.codes >= 0

    def name(self, column: Numbers | Categories) -> str:
        return f"{column.name} is present"

    def label(self, column: Numbers | Categories, code: int) -> str:
        return self.name(column) if code else f"{column.name} is missing"


class WordVariable(DiscreteVariable, frozen=True, tag="word"):
    """Whether a text has one word."""

    word: int

    @classmethod
    def write_codes(cls, variables: Sequence[Any], columns: list[Any], codes: Codes) -> None:
        for source, group in groupby(range(len(variables)), lambda index: variables[index].source):
            indices = list(group)
            words = np.array([variables[index].word for index in indices], np.int32)
            codes[indices] = OneHot.of(columns[source], words).dense(np.uint8)

    def name(self, column: Words) -> str:
        return f"{column.name} has {column.vocabulary[self.word]}"

    def label(self, column: Words, code: int) -> str:
        return self.name(column) if code else f"{column.name} lacks {column.vocabulary[self.word]}"
