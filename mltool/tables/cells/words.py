"""Free text as a binary bag of words: the set of words in each cell."""

from functools import cached_property

import numpy as np
from msgspec import Struct

from mltool.core.arrays import Codes, Ints, starts_of
from mltool.interfaces.dataset import LARGE_ROWS, Words
from mltool.tables import arrow
from mltool.tables.arrow import Values
from mltool.tables.cells.cells import CellProblem, Cells
from mltool.tables.cells.contacts import without_emails
from mltool.tables.limits import MAX_WORDS

MIN_PHRASE_ROWS = 1000
MIN_UNIQUE_PHRASES = 50
MIN_UNIQUE_FRACTION = 0.01  # Of the rows. So few can matter, since the rarest titles are often the highest.
_STANDS_ALONE = r"([!?\p{Sc}\p{So}\p{Han}\p{Hiragana}\p{Katakana}]|\d+)"
_BETWEEN_WORDS = r"[^\pL\pM\pN!?\p{Sc}\p{So}]+"


def _tokenize(texts: Values) -> tuple[Values, Codes, Ints]:
    """Tokenise: the distinct words, and for every token in order, the index of its word and of its text."""
    chunks, text_starts = arrow.list_parts(arrow.split(texts, " "))
    distinct_chunks, codes = arrow.distinct(chunks)  # Patterns are slow, and most of what lies between spaces repeats.
    tokens, starts = arrow.list_parts(arrow.split(_spaced(distinct_chunks), " "))
    words, ids = arrow.distinct(tokens)
    by_chunk = Words("", starts, ids, []).take(codes.astype(np.int64))
    return words, by_chunk.ids, np.repeat(np.arange(len(texts)), np.diff(by_chunk.starts[text_starts]))


def _spaced(texts: Values) -> Values:
    """The texts normalised, with only blanks between words. A number becomes its shape: 2024 is 0000."""
    plain = arrow.normalized(arrow.call("utf8_lower", texts))
    spaced = arrow.replaced(arrow.replaced(plain, _BETWEEN_WORDS, " "), _STANDS_ALONE, r" \1 ")
    return arrow.replaced(spaced, "[1-9]", "0")


def _word_sets(cells: Cells, ids: Codes, text_indices: Ints, *, name: str, vocabulary: list[str]) -> Words:
    """The set of words in each row, from the tokens of each distinct text."""
    width = max(len(vocabulary), 1)
    texts = len(cells.distinct.texts)
    pairs = np.sort((text_indices * width + ids)[ids >= 0])
    pairs = pairs[np.diff(pairs, prepend=-1) > 0]
    starts = starts_of(np.bincount(pairs // width, minlength=texts + 1))  # The extra, empty text is for nulls.
    by_text = Words(name, starts, (pairs % width).astype(np.int32), vocabulary)
    return by_text.take(cells.distinct.codes.astype(np.int64))


class TextSpec(Struct, frozen=True, dict=True, tag_field="kind", tag="text"):
    """How to read a column of free text: the vocabulary that training found."""

    name: str
    vocabulary: list[str]

    @cached_property
    def _lookup(self) -> Values:
        return arrow.strings(self.vocabulary)

    def read(self, cells: Cells) -> tuple[Words, list[CellProblem]]:
        """The known words in each cell. Other words are ignored, so there are no cell problems."""
        words, ids, text_indices = _tokenize(cells.distinct.texts)
        known_ids = arrow.index_in(words, self._lookup)[ids]
        return _word_sets(cells, known_ids, text_indices, name=self.name, vocabulary=self.vocabulary), []


def infer_words(cells: Cells) -> tuple[TextSpec, Words, list[CellProblem]]:
    """Build a column's vocabulary, and read the cells as sets of its words.

    A word must be in two rows to be learnable, which also keeps most names out of the model. The words of an e-mail
    address do not count.
    """
    blanked = without_emails(cells.distinct.texts)
    words, ids, text_indices = _tokenize(cells.distinct.texts if blanked is None else blanked)
    every_word = words.to_pylist()
    by_row = _word_sets(cells, ids, text_indices, name=cells.name, vocabulary=every_word)
    document_frequency = np.bincount(by_row.ids, minlength=len(every_word)).tolist()
    del by_row  # It has an entry for every word of every row.
    common = [index for index, word in enumerate(every_word) if document_frequency[index] > 1 and word]
    kept = sorted(common, key=lambda index: (-document_frequency[index], every_word[index]))[:MAX_WORDS]
    renumbered = np.full(len(every_word), -1, np.int32)
    renumbered[kept] = np.arange(len(kept))
    spec = TextSpec(cells.name, [every_word[index] for index in kept])
    if blanked is not None:
        return spec, *spec.read(cells)
    return spec, _word_sets(cells, renumbered[ids], text_indices, name=spec.name, vocabulary=spec.vocabulary), []


def is_prose(cells: Cells) -> bool:
    """Whether the cells are free text: several words each, and too many distinct ones to be categories."""
    texts = cells.distinct.texts
    if len(texts) < 8 or (len(texts) < 0.3 * cells.filled and len(texts) < 1000):
        return False
    sample = cells.distinct.sample(100)
    words = sum(len(text.split()) + sum("\u3040" <= letter <= "\u9fff" for letter in text) // 2 for text in sample)
    return words >= 2.5 * len(sample)


def are_varied_phrases(cells: Cells) -> bool:
    """Whether the cells are short phrases of shared words, such as job titles, of which many occur only once.

    As categories those would be pooled as rare, whereas their words still tell what they are. That is not so of
    people's names, nor of phrases with digits, which words do not keep apart. In a large table words cost too much.
    """
    if not MIN_PHRASE_ROWS <= len(cells) < LARGE_ROWS:
        return False
    if np.count_nonzero(cells.distinct.counts == 1) < max(MIN_UNIQUE_PHRASES, MIN_UNIQUE_FRACTION * len(cells)):
        return False
    sample = cells.distinct.sample(2000)
    words = " ".join(sample).lower().split()
    with_digits = sum(any(map(str.isdigit, text)) for text in sample)
    return len(words) >= 1.5 * len(sample) and len(set(words)) <= 0.4 * len(words) and with_digits <= 0.1 * len(sample)
