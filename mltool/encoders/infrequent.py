"""Linear encoders without infrequent categories and words, which too few rows have for a method to learn from."""

import numpy as np
from msgspec.structs import replace

from mltool.core.arrays import Codes
from mltool.encoders.linear import LinearEncoder, numeric_and_discrete
from mltool.interfaces.dataset import Categories, Dataset, Words

MAX_UNFILTERED_FEATURES = 200
MIN_FREQUENCY = 3
MIN_WORDS = 10
ROWS_PER_WORD = 15


def without_rare_terms(dataset: Dataset) -> LinearEncoder:
    """Fit an encoder that drops infrequent categories and words, if there are many.

    For methods whose cost is cubic in the terms, most of which a column of names or tickets would supply.
    """
    encoder = LinearEncoder.fit(dataset)
    if sum(map(len, encoder.kept_codes)) <= MAX_UNFILTERED_FEATURES:
        return encoder
    pairs = zip(numeric_and_discrete(dataset)[1], encoder.kept_codes, strict=True)
    return replace(encoder, kept_codes=[kept[column.counts()[kept] >= MIN_FREQUENCY] for column, kept in pairs])


def without_rare_words(dataset: Dataset) -> LinearEncoder:
    """Fit an encoder that keeps only the commonest words.

    For methods that do not shrink, and so would fit the noise of a few rows with each rare word.
    """
    encoder = LinearEncoder.fit(dataset)
    most = word_limit(dataset)

    def commonest(column: Categories | Words, kept: Codes) -> Codes:
        if isinstance(column, Categories):
            return kept
        return np.sort(kept[np.argsort(-column.counts()[kept], kind="stable")[:most]])

    return replace(encoder, kept_codes=list(map(commonest, numeric_and_discrete(dataset)[1], encoder.kept_codes)))


def word_limit(dataset: Dataset) -> int:
    """How many words of each text column `without_rare_words` keeps."""
    texts = sum(isinstance(column, Words) for column in dataset.columns)
    return max(MIN_WORDS, len(dataset) // (ROWS_PER_WORD * max(texts, 1)))
