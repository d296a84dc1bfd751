"""The view for models that count: every column as variables with a few levels, or as a bag of words."""

from collections.abc import Iterator
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Self, TypeAlias

import numpy as np
from msgspec import Struct

from mltool.core.arrays import Codes, Floats, Ints, starts_of
from mltool.core.dataset import Categories, Column, Dataset, Dates, Numbers, Words
from mltool.core.learner import View
from mltool.features.calendar import calendar_parts
from mltool.features.indicators import Indicators
from mltool.features.plain import Plain
from mltool.features.variables import CalendarPart, Filled, Levels, Ranges, Variable, Word
from mltool.kernels.counting import list_tokens

AnyVariable: TypeAlias = Levels | CalendarPart | Ranges | Filled | Word


class Discrete(View, frozen=True):
    variables: list[AnyVariable]
    bags: bool  # Whether text keeps all its words, beside the variables.

    @classmethod
    def with_bags(cls, dataset: Dataset, ranges: int, cut: type[Numbers] = Numbers) -> Self:
        """Every category and word, and `ranges` of the columns of the kind `cut`."""
        variables: list[AnyVariable] = []
        for source, column in enumerate(dataset.columns):
            if isinstance(column, Categories):
                variables.append(Levels(source, _seen(column)))
            elif isinstance(column, cut) and ranges:
                variables.append(Ranges.fit(source, column.values, ranges))
            variables += (extra for extra in _extras(source, column) if _relevance(extra, dataset) > 0)
        return cls([variable for variable in variables if variable.size > 1], True)

    @classmethod
    def without_bags(cls, dataset: Dataset, ranges: int) -> Self:
        """The categories and words that trees would use, each word as a variable."""
        kept = Plain.fit(dataset).kept
        variables: list[AnyVariable] = [
            Levels(one.source, np.sort(kept[one.source])) if type(one) is Levels else one
            for one in cls.with_bags(dataset, ranges).variables
        ]
        for source in (source for source, column in enumerate(dataset.columns) if isinstance(column, Words)):
            words = (Word(source, word) for word in kept[source].tolist())
            variables += (word for word in words if _relevance(word, dataset) > 0)
        return cls(variables, False)

    def trimmed(self, dataset: Dataset, most_variables: int, most_levels: float = np.inf) -> Self:
        """Within the limits, by leaving out the variables that say least about the class."""
        sizes = np.array([variable.size for variable in self.variables], np.int64)
        if len(sizes) <= most_variables and sizes.sum() <= most_levels:
            return self
        best = np.argsort([-_relevance(variable, dataset) for variable in self.variables], kind="stable")
        best = best[sizes[best] <= most_levels][:most_variables]
        return type(self)([self.variables[i] for i in np.sort(best[np.cumsum(sizes[best]) <= most_levels])], self.bags)

    def encode(self, dataset: Dataset) -> "Coded":
        return Coded(self, dataset)


def _seen(column: Categories) -> Codes:
    return np.flatnonzero(column.counts()).astype(np.int32)


def _extras(source: int, column: Column) -> Iterator[AnyVariable]:
    """Variables that are worth having only where they bear on the class."""
    if not isinstance(column, Words) and not Filled(source).codes(column).all():
        yield Filled(source)
    if isinstance(column, Dates):
        yield from (CalendarPart(source, _seen(part), index) for index, part in enumerate(calendar_parts(column)))


def _relevance(variable: Variable, dataset: Dataset) -> float:
    """How much better the class is predicted with the variable than without, by BIC."""
    cells = (variable.codes(dataset.columns[variable.source]) + 1) * dataset.classes + dataset.y.astype(np.int64)
    counts = np.bincount(cells, dataset.weights, (variable.size + 1) * dataset.classes).reshape(-1, dataset.classes)[1:]
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / (counts.sum() or 1)
    gain = counts[counts > 0] @ np.log(counts[counts > 0] / expected[counts > 0])
    return float(gain - np.log(len(dataset)) / 2 * max(1, variable.size - 1) * (dataset.classes - 1))


class Coded(Struct, frozen=True, dict=True):
    """Rows are coded when they are first used, so working in blocks never copies a large table whole."""

    view: Discrete
    dataset: Dataset

    def __len__(self) -> int:
        return len(self.dataset)

    def block(self, rows: slice) -> "Coded":
        return self if rows.stop - rows.start == len(self) else Coded(self.view, self.dataset.take(rows))

    @property
    def labels(self) -> Codes:
        return self.dataset.y.astype(np.int32)

    @property
    def weights(self) -> Floats:
        return self.dataset.row_weights()

    @property
    def numbers(self) -> dict[int, Numbers]:
        """By their place in the dataset."""
        return {source: column for source, column in enumerate(self.dataset.columns) if isinstance(column, Numbers)}

    @property
    def texts(self) -> list[Words]:
        return [column for column in self.dataset.columns if self.view.bags and isinstance(column, Words)]

    @cached_property
    def sizes(self) -> Ints:
        return np.array([variable.size for variable in self.view.variables], np.int64)

    @property
    def levels(self) -> list[slice]:
        """The tokens of each variable."""
        return _spans(0, self.sizes.tolist())

    @property
    def bags(self) -> list[slice]:
        """The tokens of each text."""
        return _spans(int(self.sizes.sum()), [len(text.vocabulary) for text in self.texts])

    def codes(self) -> Codes:
        """A row for each variable. A gap is -1."""
        codes = np.empty((len(self.sizes), len(self)), np.int32)
        for (variable, column), row in zip(self._sources(), codes, strict=True):
            row[:] = variable.codes(column)
        return codes

    @cached_property
    def tokens(self) -> Indicators:
        """The levels and words of each row."""
        starts, ids = np.zeros(len(self) + 1, np.int64), np.zeros(len(self) * len(self.sizes), np.int32)
        list_tokens(self.codes(), starts_of(self.sizes), starts, ids)
        levels = Indicators(starts, ids[: starts[-1]], int(self.sizes.sum()))
        bags = [Indicators(text.starts, text.ids, len(text.vocabulary)) for text in self.texts]
        return Indicators.side_by_side([levels, *bags], len(self)) if bags else levels

    def names(self) -> list[str]:
        return [variable.name(column) for variable, column in self._sources()]

    def traits(self) -> list[str]:
        """What each token says of a row."""
        levels = [trait for variable, column in self._sources() for trait in variable.traits(column)]
        return levels + [f"{text.name} has {word}" for text in self.texts for word in text.vocabulary]

    def _sources(self) -> list[tuple[Variable, Column]]:
        return [(variable, self.dataset.columns[variable.source]) for variable in self.view.variables]


def _spans(first: int, lengths: list[int]) -> list[slice]:
    return [slice(start, stop) for start, stop in pairwise(accumulate(lengths, initial=first))]
