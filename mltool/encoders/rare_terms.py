"""Standardised encoders without the levels and words that too few rows have for a method to learn from."""

import numpy as np
from msgspec.structs import replace

from mltool.core.arrays import Codes
from mltool.encoders.linear import LinearEncoder, numbers_and_levels
from mltool.interfaces.dataset import Categories, Dataset, Words

FEW_INDICATORS, LEAST_ROWS = 200, 3
FEW_WORDS, ROWS_A_WORD = 10, 15


def without_rare_terms(dataset: Dataset) -> LinearEncoder:
    """For methods whose cost is cubic in the terms, most of which a column of names or tickets would supply."""
    encoder = LinearEncoder.fit(dataset)
    if sum(map(len, encoder.levels)) <= FEW_INDICATORS:
        return encoder
    pairs = zip(numbers_and_levels(dataset)[1], encoder.levels, strict=True)
    return replace(encoder, levels=[kept[column.counts()[kept] >= LEAST_ROWS] for column, kept in pairs])


def without_rare_words(dataset: Dataset) -> LinearEncoder:
    """For methods that do not shrink, and so would fit the noise of a few rows with each rare word."""
    encoder = LinearEncoder.fit(dataset)
    most = most_words(dataset)

    def commonest(column: Categories | Words, kept: Codes) -> Codes:
        if isinstance(column, Categories):
            return kept
        return np.sort(kept[np.argsort(-column.counts()[kept], kind="stable")[:most]])

    return replace(encoder, levels=list(map(commonest, numbers_and_levels(dataset)[1], encoder.levels)))


def most_words(dataset: Dataset) -> int:
    """That `without_rare_words` keeps of each text column."""
    texts = sum(isinstance(column, Words) for column in dataset.columns)
    return max(FEW_WORDS, len(dataset) // (ROWS_A_WORD * max(texts, 1)))
