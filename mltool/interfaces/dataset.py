"""A table after typing and before encoding."""

from collections.abc import Sequence
from enum import StrEnum
from typing import Any, Self, TypeAlias, TypeVar

import numpy as np
from msgspec import Struct
from msgspec.structs import asdict, replace

from mltool.core.arrays import Codes, Floats, Ints, Rows, owners_of, runs_taken, starts_of
from mltool.runtime import spill

MISSING = -1  # The code of an empty cell, and of a category that training never saw.


class Task(StrEnum):
    CLASSIFICATION = "classification"
    REGRESSION = "regression"
    CLUSTERING = "clustering"
    ANOMALY = "anomaly"
    PROJECTION = "projection"
    MEMORY = "memory"

    @property
    def has_target(self) -> bool:
        return self in (Task.CLASSIFICATION, Task.REGRESSION)


class Numbers(Struct, frozen=True):
    name: str
    values: Floats  # NaN is a gap.

    def take(self, rows: Rows) -> Self:
        return replace(self, values=spill.take(self.values, rows))


class Dates(Numbers, frozen=True):
    """Days since 1970, with the time of day as the fraction."""


class Categories(Struct, frozen=True):
    name: str
    codes: Codes
    categories: list[str]

    def take(self, rows: Rows) -> Self:
        return replace(self, codes=spill.take(self.codes, rows))

    def counts(self) -> Ints:
        return np.bincount(self.codes + 1, minlength=len(self.categories) + 1)[1:]


class Words(Struct, frozen=True):
    """The set of known words in each row: row `i` has `ids[starts[i] : starts[i + 1]]`."""

    name: str
    starts: Ints
    ids: Codes
    vocabulary: list[str]

    def take(self, rows: Rows) -> Self:
        starts, positions = runs_taken(self.starts, rows)
        return replace(self, starts=spill.keep(starts), ids=spill.take(self.ids, positions))

    def counts(self) -> Ints:
        """The rows that have each word."""
        return np.bincount(self.ids, minlength=len(self.vocabulary))

    def owners(self) -> Ints:
        """The row of each entry of `ids`."""
        return owners_of(self.starts)


Column: TypeAlias = Numbers | Categories | Words
SomeColumn = TypeVar("SomeColumn", bound=Column)


def spilled_column(column: SomeColumn) -> SomeColumn:
    """In the spool, if that is open."""
    if not spill.is_open():
        return column
    return replace(column, **{name: spill.keep(one) for name, one in asdict(column).items() if type(one) is np.ndarray})


def concatenated_column(pieces: Sequence[Any]) -> Column:
    """One column from its pieces in several batches."""
    first: Column = pieces[0]
    if isinstance(first, Numbers):
        return replace(first, values=np.concatenate([piece.values for piece in pieces]))
    if isinstance(first, Categories):
        arrays = [name for name, one in asdict(first).items() if isinstance(one, np.ndarray)]
        return replace(first, **{name: np.concatenate([getattr(piece, name) for piece in pieces]) for name in arrays})
    starts = starts_of(np.concatenate([np.diff(piece.starts) for piece in pieces]))
    return replace(first, starts=starts, ids=np.concatenate([piece.ids for piece in pieces]))


class Dataset(Struct, frozen=True):
    columns: list[Column]
    y: Floats  # Values, or class numbers. NaN where there is no target.
    classes: int = 0
    weights: Floats | None = None
    groups: Ints | None = None
    times: Floats | None = None
    row_numbers: Ints | None = None  # In the table that was read, from 1.
    whole: "Dataset | None" = None  # That table, if it has rows with no target that a learner can use.
    labels: list[str] = []  # The names of the classes, for a learner whose settings mention them.
    positive: int | None = None  # Of two classes, the one that a model's own tables speak of.

    @classmethod
    def unlabelled(cls, columns: list[Column], rows: int) -> "Dataset":
        return cls(columns, spill.keep(np.full(rows, np.nan)))

    def __len__(self) -> int:
        return len(self.y)

    @property
    def task(self) -> Task:
        return Task.CLASSIFICATION if self.classes else Task.REGRESSION

    @property
    def has_independent_rows(self) -> bool:
        return self.groups is None and self.times is None

    def row_weights(self) -> Floats:
        """Ones where the rows have none."""
        return spill.keep(np.ones(len(self))) if self.weights is None else np.ascontiguousarray(self.weights)

    def take(self, rows: Rows) -> "Dataset":
        return Dataset(
            [column.take(rows) for column in self.columns],
            spill.take(self.y, rows),
            self.classes,
            None if self.weights is None else spill.take(self.weights, rows),
            None if self.groups is None else spill.take(self.groups, rows),
            None if self.times is None else spill.take(self.times, rows),
            None if self.row_numbers is None else spill.take(self.row_numbers, rows),
            self.whole,
            self.labels,
            self.positive,
        )

    def with_unlabelled(self) -> "Dataset":
        """These rows, then those with no target. A fold gets none from a held-out group, or from its future."""
        whole = self.whole
        if whole is None or self.row_numbers is None:
            return self
        own, is_usable = self.row_numbers - 1, np.isnan(whole.y)
        is_held_out = ~is_usable
        is_held_out[own] = False
        if whole.groups is not None:
            is_usable &= ~np.isin(whole.groups, whole.groups[is_held_out])
        if whole.times is not None and is_held_out.any():
            is_usable &= whole.times <= whole.times[own].max()
        return whole.take(np.concatenate([own, np.flatnonzero(is_usable)]))


def stacked(parts: Sequence[Dataset]) -> Dataset:
    """The columns and targets of some datasets, one below another."""
    columns = list(map(concatenated_column, zip(*(part.columns for part in parts), strict=True)))
    return Dataset(columns, np.concatenate([part.y for part in parts]), parts[0].classes)
