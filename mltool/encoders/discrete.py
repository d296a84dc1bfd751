"""The encoder for models that count: every column as variables with a few levels, or as a bag of words."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import accumulate, compress, groupby, pairwise
from typing import Self, TypeAlias

import numpy as np
from msgspec import Struct

from mltool.core.arrays import Codes, Floats, Ints, blocks, owners_of, starts_of
from mltool.encoders.calendar import calendar_parts
from mltool.encoders.one_hot import OneHot
from mltool.encoders.tree import worth_keeping
from mltool.encoders.variables import CalendarPart, Filled, Levels, Ranges, Variable, Word
from mltool.interfaces.dataset import Categories, Column, Dataset, Dates, Numbers, Words
from mltool.interfaces.learner import Encoder
from mltool.kernels.counting import count_tokens, list_tokens
from mltool.runtime.run import Run

BLOCK_ROWS = 16_384

AnyVariable: TypeAlias = Levels | CalendarPart | Ranges | Filled | Word


class DiscreteEncoder(Encoder, frozen=True):
    variables: list[AnyVariable]
    bags: bool  # Whether text keeps all its words, beside the variables.

    @classmethod
    def with_bags(cls, dataset: Dataset, ranges: int, cut: type[Numbers] = Numbers) -> Self:
        """Every category and word, and `ranges` of the columns of the kind `cut`."""
        columns = dict(enumerate(dataset.columns))
        numbers = [source for source, column in columns.items() if ranges and isinstance(column, cut)]
        variables: list[AnyVariable] = [
            *(Levels(source, _seen(column)) for source, column in columns.items() if isinstance(column, Categories)),
            *Ranges.fit(numbers, dataset.columns, ranges),
            *_relevant([extra for source, column in columns.items() for extra in _extras(source, column)], dataset),
        ]
        return cls(sorted((one for one in variables if one.size > 1), key=lambda one: one.source), True)

    @classmethod
    def without_bags(cls, dataset: Dataset, ranges: int) -> Self:
        """The categories and words that trees would use, each word as a variable."""
        variables = cls.with_bags(dataset, ranges).variables
        for source, column in enumerate(dataset.columns):
            if isinstance(column, Words):
                variables += _relevant(
                    [Word(source, word) for word in worth_keeping(column, dataset).tolist()], dataset
                )
        for place, one in enumerate(variables):
            if type(one) is Levels:
                kept = np.sort(worth_keeping(dataset.columns[one.source], dataset))
                variables[place] = Levels(one.source, kept.astype(np.int32))
        return cls(variables, False)

    def trimmed(self, dataset: Dataset, most_variables: int, most_levels: float = np.inf) -> Self:
        """Within the limits, by leaving out the variables that say least about the class."""
        sizes = np.array([variable.size for variable in self.variables], np.int64)
        if len(sizes) <= most_variables and sizes.sum() <= most_levels:
            return self
        best = np.argsort(-_relevances(self.variables, dataset), kind="stable")
        best = best[sizes[best] <= most_levels][:most_variables]
        return type(self)([self.variables[i] for i in np.sort(best[np.cumsum(sizes[best]) <= most_levels])], self.bags)

    def encode(self, dataset: Dataset) -> "DiscreteMatrix":
        return DiscreteMatrix(self, dataset)


def _seen(column: Categories) -> Codes:
    return np.flatnonzero(column.counts()).astype(np.int32)


def _extras(source: int, column: Column) -> Iterator[AnyVariable]:
    """Variables that are worth having only where they bear on the class."""
    if not isinstance(column, Words) and not Filled(source).codes(column).all():
        yield Filled(source)
    if isinstance(column, Dates):
        yield from (CalendarPart(source, _seen(part), index) for index, part in enumerate(calendar_parts(column)))


def _relevant(variables: list[AnyVariable], dataset: Dataset) -> list[AnyVariable]:
    return list(compress(variables, _relevances(variables, dataset) > 0)) if variables else []


def _relevances(variables: list[AnyVariable], dataset: Dataset) -> Floats:
    """How much better the class is predicted with each variable than without, by BIC."""
    x = DiscreteMatrix(DiscreteEncoder(variables, False), dataset)
    counts = Run().total(lambda rows: x.block(rows).token_counts(), blocks(len(x), BLOCK_ROWS))
    known, shares = x.known(counts), counts / np.maximum(counts.sum(axis=0), 1e-300)
    lifts = np.divide(shares * known.sum(axis=0), known, out=np.ones(counts.shape), where=counts > 0)
    gains = np.bincount(owners_of(x.offsets), (counts * np.log(lifts)).sum(axis=0), len(variables))
    return np.asarray(gains - np.log(len(dataset)) / 2 * np.maximum(1, x.sizes - 1) * (dataset.classes - 1))


class DiscreteMatrix(Struct, frozen=True, dict=True):
    """Rows are coded when they are first used, so working in blocks never copies a large table whole."""

    encoder: DiscreteEncoder
    dataset: Dataset

    def __len__(self) -> int:
        return len(self.dataset)

    def block(self, rows: slice) -> "DiscreteMatrix":
        return self if rows.stop - rows.start == len(self) else DiscreteMatrix(self.encoder, self.dataset.take(rows))

    @property
    def labels(self) -> Codes:
        return self.dataset.y.astype(np.int32)

    @property
    def weights(self) -> Floats:
        return self.dataset.row_weights()

    @cached_property
    def numbers(self) -> dict[int, Numbers]:
        """By their place in the dataset."""
        return {source: column for source, column in enumerate(self.dataset.columns) if isinstance(column, Numbers)}

    @cached_property
    def texts(self) -> list[Words]:
        return [column for column in self.dataset.columns if self.encoder.bags and isinstance(column, Words)]

    @cached_property
    def sizes(self) -> Ints:
        return np.array([variable.size for variable in self.encoder.variables], np.int64)

    @cached_property
    def offsets(self) -> Ints:
        """The first token of each variable, and then of the words."""
        return starts_of(self.sizes)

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
        done = 0
        for _, run in groupby(self.encoder.variables, type):
            alike = list(run)
            alike[0].code(alike, self.dataset.columns, codes[done : done + len(alike)])
            done += len(alike)
        return codes

    @cached_property
    def tokens(self) -> OneHot:
        """The levels and words of each row."""
        starts, ids = np.zeros(len(self) + 1, np.int64), np.zeros(len(self) * len(self.sizes), np.int32)
        list_tokens(self.codes(), self.offsets, starts, ids)
        levels = OneHot(starts, ids[: starts[-1]], int(self.sizes.sum()))
        bags = [OneHot(text.starts, text.ids, len(text.vocabulary)) for text in self.texts]
        return OneHot.side_by_side([levels, *bags], len(self)) if bags else levels

    def token_counts(self) -> Floats:
        """A row for each class: how many of its rows have each level and word."""
        counts = np.zeros((self.dataset.classes, self.tokens.width))
        count_tokens(self.tokens.starts, self.tokens.ids, self.labels, self.weights, counts)
        return counts

    def known(self, counts: Floats) -> Floats:
        """Beside each level's counts, those of all the levels of its variable."""
        owners = owners_of(self.offsets)
        return np.array([np.bincount(owners, own[: len(owners)])[owners] for own in counts], float)

    def names(self) -> list[str]:
        variables: Sequence[Variable] = self.encoder.variables
        return [variable.name(self.dataset.columns[variable.source]) for variable in variables]

    def traits(self, tokens: list[int]) -> dict[int, str]:
        """What these tokens, and their neighbours, say of a row."""
        traits: dict[int, str] = {}
        for place in set((self.offsets.searchsorted(tokens, "right") - 1).tolist()) - {len(self.sizes)}:
            variable = self.encoder.variables[place]
            traits.update(enumerate(variable.traits(self.dataset.columns[variable.source]), int(self.offsets[place])))
        for text, span in zip(self.texts, self.bags, strict=True):
            traits.update(enumerate((f"{text.name} has {word}" for word in text.vocabulary), span.start))
        return traits


def _spans(first: int, lengths: list[int]) -> list[slice]:
    return [slice(start, stop) for start, stop in pairwise(accumulate(lengths, initial=first))]
