"""Cells that name items: one each, or a list of them."""

import re
from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa

from mltool.core.arrays import Codes, Ints
from mltool.interfaces.baskets import ItemSets
from mltool.kernels.itemsets import spell
from mltool.tables import arrow
from mltool.tables.arrow import Values
from mltool.tables.cells.categories import infer_categories
from mltool.tables.cells.cells import Cells, DistinctValues
from mltool.tables.cells.missing import MISSING_NUMBER

ITEM_SEPARATORS = "\t;|,"
BETWEEN_ITEMS = " & "
# What Python, JSON and R put round a list and its items.
_LIST_PUNCTUATION = r"""^\s*[\[{]\s*['"]?|['"]?\s*[\]}]\s*$|['"](,)\s*['"]"""
_BRACKETED = re.compile(r"[\[{][^\[\]{}\t]*[\]}]")


def are_bracketed(texts: Iterable[str]) -> bool:
    """Whether there is text, and all of it reads like `['bread', 'milk']` or `{bread,milk}`."""
    filled = [text.strip() for text in texts if text.strip()]
    return bool(filled) and all(map(_BRACKETED.fullmatch, filled))


def is_list(cells: Cells) -> bool:
    """Whether the values are of a list type."""
    return bool(pa.types.is_list(cells.values.type) or pa.types.is_large_list(cells.values.type))


def text_sample(cells: Cells) -> list[str]:
    """The non-empty texts among the first cells; none if the values are not text."""
    return [text for text in cells.values[:200].to_pylist() if text] if arrow.is_text(cells.values) else []


def list_separator(cells: Cells) -> str | None:
    """The separator between the items of text such as `bread, milk`, if over a quarter of the cells have one."""
    sample = text_sample(cells)
    counts = {delimiter: sum(delimiter in text for text in sample) for delimiter in ITEM_SEPARATORS}
    best = max(counts, key=counts.__getitem__)
    return best if 4 * counts[best] > len(sample) else None


def split_items(texts: Values, separator: str) -> Values:
    """A list of items for each text, without the brackets and quotes of `['bread', 'milk']`."""
    in_brackets = arrow.matches(texts, r"^\s*[\[{]")
    if in_brackets.any():
        texts = arrow.call(
            "if_else", arrow.from_numpy(in_brackets), arrow.replaced(texts, _LIST_PUNCTUATION, r"\1"), texts
        )
    return arrow.split(texts, separator)


def listed_items(cells: Cells, separator: str) -> tuple[Cells, Ints]:
    """The items in a column of lists, or of text that lists them, and where each row's begin."""
    lists = cells.values if is_list(cells) else split_items(arrow.as_text(cells.values), separator)
    items, starts = arrow.list_parts(lists)
    place = cells.place

    def place_of_item(item: int) -> str:
        return place(int(starts.searchsorted(item, "right")) - 1)

    return Cells(cells.name, items, place=place_of_item, decimal=".", decimal_is_given=False), starts


def infer_items(cells: Cells) -> tuple[list[str], Codes]:
    """The items' names in natural order, and each cell's item. Spellings merge as those of categories do."""
    texts = cells.distinct.texts
    blank = cells.distinct.among(MISSING_NUMBER)
    if not (blank | arrow.matches(texts, r"^(0|[1-9]\d{0,17})$")).all():
        spec, column, _ = infer_categories(cells)
        return spec.categories, column.codes
    # Plain numbers have one spelling each, which spares a step in Python for every product code.
    numbers = arrow.to_numpy(arrow.cast(arrow.without(texts, blank), pa.int64()), np.int64, -1)
    ordered = np.sort(numbers[~blank])
    ordered = ordered[np.diff(ordered, prepend=-1) > 0]
    codes = np.where(blank, -1, ordered.searchsorted(numbers)).astype(np.int32)
    return list(map(str, ordered.tolist())), cells.distinct.per_row(codes, -1)


def concatenated_items(name: str, pieces: Sequence[DistinctValues]) -> tuple[list[str], Codes]:
    """As `infer_items`, for cells that come in batches, from each batch's distinct values."""
    texts = pa.concat_arrays([arrow.cast(chunk.texts, pa.large_string()) for chunk in pieces])
    entries = Cells(name, texts, place=str, decimal=".", decimal_is_given=False)
    rows_per_text = np.bincount(entries.distinct.codes, np.concatenate([chunk.counts for chunk in pieces]))
    entries.distinct = entries.distinct._replace(counts=rows_per_text.astype(np.int64))
    items, codes = infer_items(entries)
    ends = np.cumsum([len(chunk.texts) for chunk in pieces])
    return items, np.concatenate(
        [chunk.per_row(own, -1) for chunk, own in zip(pieces, np.split(codes, ends), strict=False)]
    )


def quoted_if_needed(names: Values) -> Values:
    """The names, quoted where one could be taken for two items, or be run by a spreadsheet as a formula."""
    needs_quotes = arrow.from_numpy(arrow.matches(names, r'^[-=+@"]|(^| )&( |$)'))
    quote = arrow.scalar('"', names)
    in_quotes = arrow.joined([quote, arrow.replaced(names, '"', '""', regex=False), quote], "")
    return arrow.call("if_else", needs_quotes, in_quotes, names)


class ItemSetFormatter:
    """Formats each set of items as one cell, such as `bread & milk`."""

    def __init__(self, items: Sequence[str]) -> None:
        names = quoted_if_needed(arrow.strings(items))
        words = arrow.joined([names, arrow.scalar("", names)], BETWEEN_ITEMS)
        self._words, word_starts = arrow.text_bytes(words)
        self._word_starts = word_starts.astype(np.int64)

    def cells(self, sets: ItemSets) -> Values:
        """A text for each set."""
        text, starts = spell(*sets, self._words, self._word_starts, len(BETWEEN_ITEMS))
        return arrow.from_offsets(text, starts, pa.string())
