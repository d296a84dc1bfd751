"""Free text as the set of words in each cell."""

from functools import cached_property

import numpy as np
from msgspec import Struct

from mltool.core.arrays import Codes, Ints, starts_of
from mltool.interfaces.dataset import Words
from mltool.tables import arrow
from mltool.tables.arrow import Values
from mltool.tables.cells.cells import CellProblem, Cells
from mltool.tables.cells.contacts import without_emails
from mltool.tables.limits import MAX_WORDS

_STANDS_ALONE = r"([!?\p{Sc}\p{So}\p{Han}\p{Hiragana}\p{Katakana}]|\d+)"
_BETWEEN_WORDS = r"[^\pL\pM\pN!?\p{Sc}\p{So}]+"


def _tokens(texts: Values) -> tuple[Values, Codes, Ints]:
    """The different words; and for every word in order, which of them it is and the text that it is in."""
    chunks, text_starts = arrow.list_parts(arrow.split(texts, " "))
    different, codes = arrow.distinct(chunks)  # Patterns are slow, and most of what lies between spaces repeats.
    tokens, starts = arrow.list_parts(arrow.split(_spaced(different), " "))
    words, ids = arrow.distinct(tokens)
    by_chunk = Words("", starts, ids, []).take(codes.astype(np.int64))
    return words, by_chunk.ids, np.repeat(np.arange(len(texts)), np.diff(by_chunk.starts[text_starts]))


def _spaced(texts: Values) -> Values:
    """With blanks between words, and nothing else. A number becomes its shape: 2024 is 0000."""
    plain = arrow.normalized(arrow.call("utf8_lower", texts))
    spaced = arrow.replaced(arrow.replaced(plain, _BETWEEN_WORDS, " "), _STANDS_ALONE, r" \1 ")
    return arrow.replaced(spaced, "[1-9]", "0")


def _word_sets(ids: Codes, owners: Ints, name: str, vocabulary: list[str], cells: Cells) -> Words:
    """From the words of each distinct text to those of each row."""
    width, texts = max(len(vocabulary), 1), len(cells.distinct.texts)
    pairs = np.sort((owners * width + ids)[ids >= 0])
    pairs = pairs[np.diff(pairs, prepend=-1) > 0]
    starts = starts_of(np.bincount(pairs // width, minlength=texts + 1))  # The extra, empty text is for gaps.
    by_text = Words(name, starts, (pairs % width).astype(np.int32), vocabulary)
    return by_text.take(cells.distinct.codes.astype(np.int64))


class TextSpec(Struct, frozen=True, dict=True, tag_field="kind", tag="text"):
    name: str
    vocabulary: list[str]

    @cached_property
    def _lookup(self) -> Values:
        return arrow.strings(self.vocabulary)

    def read(self, cells: Cells) -> tuple[Words, list[CellProblem]]:
        words, ids, owners = _tokens(cells.distinct.texts)
        return _word_sets(arrow.index_in(words, self._lookup)[ids], owners, self.name, self.vocabulary, cells), []


def infer_words(cells: Cells) -> tuple[TextSpec, Words, list[CellProblem]]:
    """A word must be in two rows to be learnable, which also keeps most names out of the model.

    The words of an e-mail address do not count.
    """
    blanked = without_emails(cells.distinct.texts)
    words, ids, owners = _tokens(cells.distinct.texts if blanked is None else blanked)
    every_word = words.to_pylist()
    rows = np.bincount(_word_sets(ids, owners, cells.name, every_word, cells).ids, minlength=len(every_word)).tolist()
    common = [index for index, word in enumerate(every_word) if rows[index] > 1 and word]
    kept = sorted(common, key=lambda index: (-rows[index], every_word[index]))[:MAX_WORDS]
    renumbered = np.full(len(every_word), -1, np.int32)
    renumbered[kept] = np.arange(len(kept))
    spec = TextSpec(cells.name, [every_word[index] for index in kept])
    if blanked is not None:
        return spec, *spec.read(cells)
    return spec, _word_sets(renumbered[ids], owners, spec.name, spec.vocabulary, cells), []


def is_prose(cells: Cells) -> bool:
    """Several words to a cell, and too many different cells to be categories."""
    texts = cells.distinct.texts
    if len(texts) < 8 or (len(texts) < 0.3 * cells.filled and len(texts) < 1000):
        return False
    sample = cells.distinct.sample(100)
    words = sum(len(text.split()) + sum("\u3040" <= letter <= "\u9fff" for letter in text) // 2 for text in sample)
    return words >= 2.5 * len(sample)
