"""Multinomial naive Bayes."""

from typing import Annotated, Literal

import numpy as np
from msgspec import Meta

from mltool.algorithms.bayes.base import BayesLearner, BinCount, Smoothing, default_bins
from mltool.algorithms.bayes.class_statistics import ClassStatistics, token_log_probabilities
from mltool.algorithms.bayes.naive_model import NaiveBayesModel
from mltool.core.arrays import Floats, are_whole
from mltool.core.errors import DataError, listed
from mltool.core.option_names import option
from mltool.encoders.discrete import DiscreteEncoder, DiscreteMatrix
from mltool.interfaces.dataset import Dataset, Dates, Numbers
from mltool.interfaces.learner import Encoded
from mltool.runtime.run import Run


class MultinomialNaiveBayesModel(NaiveBayesModel, frozen=True):
    """A multinomial distribution of tokens for each class.

    A row is one bag of tokens: its words, its categories, and so many of each counted column.
    """

    counts_numbers: bool

    def log_likelihood(self, x: DiscreteMatrix) -> Floats:
        moments = self.statistics.numbers
        width = self.statistics.tokens.shape[1]
        counted = np.array(
            [self.counts_numbers and not isinstance(column, Dates) for column in x.numbers.values()], bool
        )
        totals = np.hstack([self.statistics.tokens, np.maximum(moments.counts * moments.means, 0) * counted])
        weights = token_log_probabilities(totals, self.smoothing)
        log_likelihood = np.zeros((len(totals), len(x)))
        x.tokens.add_product(weights[:, :width], log_likelihood)
        columns = list(x.numbers.values())
        for number in np.flatnonzero(weights[:, width:].any(axis=0)).tolist():
            log_likelihood += weights[:, width + number, None] * np.fmax(columns[number].values, 0)
        return log_likelihood


class MultinomialBayes(BayesLearner, frozen=True):
    """Naive Bayes for text and counts: each class draws tokens from its own bag (McCallum and Nigam, 1998)."""

    smoothing: Smoothing = 1.0
    numbers: (
        Annotated[
            Literal["counts", "ranges"],
            Meta(description="How to read numbers; auto is counts if all are whole and most start at zero"),
        ]
        | None
    ) = None
    ranges: BinCount | None = None

    def fit_encoder(self, dataset: Dataset) -> DiscreteEncoder:
        ranges = self.ranges or default_bins(len(dataset))
        return DiscreteEncoder.with_bags_of_words(dataset, ranges, Dates if self._counts_numbers(dataset) else Numbers)

    def fit(self, data: Encoded[DiscreteMatrix], run: Run) -> MultinomialNaiveBayesModel:
        model = MultinomialNaiveBayesModel(
            1.0, ClassStatistics.of(data.x, run), self.smoothing, self._counts_numbers(data.dataset)
        )
        if (
            not self.numbers
            and data.held_out is None
            and any(type(column) is Numbers for column in data.dataset.columns)
        ):
            chosen, other = ("counts", "ranges") if model.counts_numbers else ("ranges", "counts")
            run.listener.note(
                f"multinomial-nb read the numbers as {chosen}; "
                f"{option('settings', {'numbers': other})} is the other way"
            )
        return self.calibrated(model, data, run)

    def _counts_numbers(self, dataset: Dataset) -> bool:
        numbers = [column for column in dataset.columns if type(column) is Numbers]
        if self.numbers == "counts":
            if negative := [column.name for column in numbers if (column.values < 0).any()]:
                raise DataError(
                    f"counts cannot be negative, as in {listed(negative)}. "
                    f"Use {option('settings', {'numbers': 'ranges'})}."
                )
            return True
        if self.numbers or len(numbers) < 2 or not all(are_whole(column.values) for column in numbers):
            return False
        lowest = np.array([np.fmin.reduce(column.values, initial=np.inf) for column in numbers])
        return bool(lowest.min() == np.median(lowest) == 0)
