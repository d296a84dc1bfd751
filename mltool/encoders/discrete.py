"""The encoder for models that count: each column as discrete variables, or as a bag of words.

Numbers are discretised into bins. Missing values are not imputed: they add no evidence.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import accumulate, compress, groupby, pairwise
from typing import Self, TypeAlias

import numpy as np
from msgspec import Struct, field

from mltool.core.arrays import Codes, Floats, Ints, blocks, owners_of, starts_of
from mltool.encoders.calendar import calendar_parts
from mltool.encoders.one_hot import OneHot
from mltool.encoders.tree import codes_to_keep
from mltool.encoders.variables import (
    BinnedVariable,
    CalendarVariable,
    CategoryLabels,
    CategoryVariable,
    DiscreteVariable,
    PresenceVariable,
    WordVariable,
)
from mltool.interfaces.dataset import Categories, Column, Dataset, Dates, Numbers, Words
from mltool.interfaces.learner import Encoder
from mltool.interfaces.output_features import OutputFeature
from mltool.kernels.counting import count_tokens, list_tokens
from mltool.runtime.run import Run

BLOCK_ROWS = 16_384

AnyVariable: TypeAlias = CategoryVariable | CalendarVariable | BinnedVariable | PresenceVariable | WordVariable


class DiscreteEncoder(Encoder, frozen=True):
    """Encodes columns as discrete variables, for the Bayes classifiers."""

    variables: list[AnyVariable]
    has_bags_of_words: bool = field(name="bags")  # Whether text keeps all its words, beside the variables.

    @classmethod
    def with_bags_of_words(cls, dataset: Dataset, bins: int, binned_type: type[Numbers] = Numbers) -> Self:
        """Fit with every category and word, and at most `bins` bins of each column of `binned_type`."""
        columns = dict(enumerate(dataset.columns))
        numbers = [source for source, column in columns.items() if bins and isinstance(column, binned_type)]
        variables: list[AnyVariable] = [
            *(
                CategoryVariable(source, _seen_codes(column))
                for source, column in columns.items()
                if isinstance(column, Categories)
            ),
            *BinnedVariable.fit(numbers, dataset.columns, bins),
            *_relevant(
                [extra for source, column in columns.items() for extra in _optional_variables(source, column)], dataset
            ),
        ]
        return cls(
            sorted((variable for variable in variables if variable.size > 1), key=lambda variable: variable.source),
            has_bags_of_words=True,
        )

    @classmethod
    def with_word_variables(cls, dataset: Dataset, bins: int) -> Self:
        """Fit with the categories and words that trees would use, each word as a binary variable."""
        variables = cls.with_bags_of_words(dataset, bins).variables
        for source, column in enumerate(dataset.columns):
            if isinstance(column, Words):
                variables += _relevant(
                    [WordVariable(source, word) for word in codes_to_keep(column, dataset).tolist()], dataset
                )
        for index, variable in enumerate(variables):
            if type(variable) is CategoryVariable:
                kept = np.sort(codes_to_keep(dataset.columns[variable.source], dataset))
                variables[index] = CategoryVariable(variable.source, kept.astype(np.int32))
        return cls(variables, has_bags_of_words=False)

    def trimmed(self, dataset: Dataset, max_variables: int, max_categories: float = np.inf) -> Self:
        """The encoder within these limits, by dropping the variables that say least about the class."""
        sizes = np.array([variable.size for variable in self.variables], np.int64)
        if len(sizes) <= max_variables and sizes.sum() <= max_categories:
            return self
        best = np.argsort(-_bic_gains(self.variables, dataset), kind="stable")
        best = best[sizes[best] <= max_categories][:max_variables]
        return type(self)(
            [self.variables[i] for i in np.sort(best[np.cumsum(sizes[best]) <= max_categories])], self.has_bags_of_words
        )

    def encode(self, dataset: Dataset) -> "DiscreteMatrix":
        return DiscreteMatrix(self, dataset)

    def output_features(self, dataset: Dataset) -> list[OutputFeature]:
        """The variables, and then the words of each bag. A variable's labels are phrases, such as "age <= 30"."""
        features = []
        variables: Sequence[DiscreteVariable] = self.variables
        for variable in variables:
            column = dataset.columns[variable.source]
            labels = CategoryLabels(variable, column)
            features.append(
                OutputFeature.of(
                    dataset, variable.source, variable.feature_kind, name=variable.name(column), categories=labels
                )
            )
        for source, column in enumerate(dataset.columns):
            if self.has_bags_of_words and isinstance(column, Words):
                features += [OutputFeature.of(dataset, source, "word", category=word) for word in column.vocabulary]
        return features


def _seen_codes(column: Categories) -> Codes:
    return np.flatnonzero(column.counts()).astype(np.int32)


def _optional_variables(source: int, column: Column) -> Iterator[AnyVariable]:
    """Variables that are worth having only where they bear on the class."""
    if not isinstance(column, Words) and not PresenceVariable(source).codes(column).all():
        yield PresenceVariable(source)
    if isinstance(column, Dates):
        yield from (
            CalendarVariable(source, _seen_codes(part), index) for index, part in enumerate(calendar_parts(column))
        )


def _relevant(variables: list[AnyVariable], dataset: Dataset) -> list[AnyVariable]:
    return list(compress(variables, _bic_gains(variables, dataset) > 0)) if variables else []


def _bic_gains(variables: list[AnyVariable], dataset: Dataset) -> Floats:
    """How much better the class is predicted with each variable than without, by BIC."""
    x = DiscreteMatrix(DiscreteEncoder(variables, has_bags_of_words=False), dataset)
    counts = Run().total(lambda rows: x.block(rows).token_counts(), blocks(len(x), BLOCK_ROWS))
    totals = x.non_missing_counts(counts)
    frequencies = counts / np.maximum(counts.sum(axis=0), 1e-300)
    lifts = np.divide(frequencies * totals.sum(axis=0), totals, out=np.ones(counts.shape), where=counts > 0)
    gains = np.bincount(owners_of(x.offsets), (counts * np.log(lifts)).sum(axis=0), len(variables))
    return np.asarray(gains - np.log(len(dataset)) / 2 * np.maximum(1, x.sizes - 1) * (dataset.classes - 1))


class DiscreteMatrix(Struct, frozen=True, dict=True):
    """Rows as discrete variables and words. A token is one category of a variable, or one word.

    Rows are coded when they are first used, so working in blocks never copies a large table whole.
    """

    encoder: DiscreteEncoder
    dataset: Dataset

    def __len__(self) -> int:
        return len(self.dataset)

    def block(self, rows: slice) -> "DiscreteMatrix":
        """A run of the rows."""
        return self if rows.stop - rows.start == len(self) else DiscreteMatrix(self.encoder, self.dataset.take(rows))

    @property
    def labels(self) -> Codes:
        """Each row's class number."""
        return self.dataset.y.astype(np.int32)

    @property
    def weights(self) -> Floats:
        """Each row's sample weight."""
        return self.dataset.row_weights()

    @cached_property
    def numbers(self) -> dict[int, Numbers]:
        """The numeric columns, by their index in the dataset."""
        return {source: column for source, column in enumerate(self.dataset.columns) if isinstance(column, Numbers)}

    @cached_property
    def texts(self) -> list[Words]:
        """The text columns that are read as bags of words."""
        return [
            column for column in self.dataset.columns if self.encoder.has_bags_of_words and isinstance(column, Words)
        ]

    @cached_property
    def sizes(self) -> Ints:
        """The cardinality of each variable."""
        return np.array([variable.size for variable in self.encoder.variables], np.int64)

    @cached_property
    def offsets(self) -> Ints:
        """The first token of each variable, and then of the words."""
        return starts_of(self.sizes)

    @property
    def variable_tokens(self) -> list[slice]:
        """The tokens of each variable."""
        return _spans(0, self.sizes.tolist())

    @property
    def word_tokens(self) -> list[slice]:
        """The tokens of each text."""
        return _spans(int(self.sizes.sum()), [len(text.vocabulary) for text in self.texts])

    def codes(self) -> Codes:
        """The category codes, with a row for each variable. A missing value is -1."""
        codes = np.empty((len(self.sizes), len(self)), np.int32)
        done = 0
        for _, group in groupby(self.encoder.variables, type):
            same_kind = list(group)
            same_kind[0].write_codes(same_kind, self.dataset.columns, codes[done : done + len(same_kind)])
            done += len(same_kind)
        return codes

    @cached_property
    def tokens(self) -> OneHot:
        """The categories and words of each row."""
        starts = np.zeros(len(self) + 1, np.int64)
        ids = np.zeros(len(self) * len(self.sizes), np.int32)
        list_tokens(self.codes(), self.offsets, starts, ids)
        categories = OneHot(starts, ids[: starts[-1]], int(self.sizes.sum()))
        words = [OneHot(text.starts, text.ids, len(text.vocabulary)) for text in self.texts]
        return OneHot.side_by_side([categories, *words], len(self)) if words else categories

    def token_counts(self) -> Floats:
        """The weighted count of each token, with a row for each class."""
        counts = np.zeros((self.dataset.classes, self.tokens.width))
        count_tokens(self.tokens.starts, self.tokens.ids, self.labels, self.weights, counts)
        return counts

    def non_missing_counts(self, counts: Floats) -> Floats:
        """For each class and category, the count of the rows in which that category's variable is not missing."""
        variable_of_token = owners_of(self.offsets)
        return np.array(
            [
                np.bincount(variable_of_token, class_counts[: len(variable_of_token)])[variable_of_token]
                for class_counts in counts
            ],
            float,
        )


def _spans(first: int, lengths: list[int]) -> list[slice]:
    return [slice(start, stop) for start, stop in pairwise(accumulate(lengths, initial=first))]
