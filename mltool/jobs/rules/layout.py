"""Inferring the layout of baskets in a table: which columns, if any, hold the transaction keys and the items.

Only what is certain is inferred. An ambiguous table is refused, with the options that would settle it.
"""

import re
from collections.abc import Callable
from typing import NoReturn

import numpy as np

from mltool.core.errors import DataError, UsageError, counted, listed, quoted
from mltool.core.option_names import option
from mltool.encoders.basket_layouts import ListedLayout, LongLayout, are_blank, basket_numbers
from mltool.options.rules import LayoutOptions
from mltool.tables import arrow
from mltool.tables.basket_layout import ITEM_NAME
from mltool.tables.cells.cells import Cells
from mltool.tables.cells.items import are_bracketed, is_list, list_separator, text_sample
from mltool.tables.table import Table

MAX_NARROW_COLUMNS = 4  # Up to this many columns, a table may be in long format whatever their names.
MANY_GROUPS = 20
_ID_SUFFIX = r"[ _-]?(id|no\.?|nr\.?|num|number|#|code|key)"
_TRANSACTION_NAME = re.compile(
    rf"(order|invoice|trans(action)?|txn|basket|receipt|ticket|bill|cart|session|visit|sale|bon)s?({_ID_SUFFIX})?|tid",
    re.IGNORECASE,
)
_GROUP_NAME = re.compile(
    rf"(member|customer|client|user|person|patient)({_ID_SUFFIX})?|id|.*date.*|.*time(stamp)?", re.I
)
_AMOUNT_NAME = re.compile(r"qty|quantity|count|amount|total|.*price", re.IGNORECASE)


def infer_layout(
    table: Table, options: LayoutOptions, read: Callable[[list[str]], dict[str, Cells]]
) -> ListedLayout | LongLayout | None:
    """Return how the table holds baskets, or None for an ordinary table, in which each `column=value` is an item.

    `read` loads columns, and is called only for those that the decision needs.
    """
    unnamed = table.unnamed()
    given_keys = table.columns(options.transaction)
    names = [name for name in table.names if name not in unnamed and name not in given_keys]
    items = [table.column(options.item)] if options.item else list(filter(ITEM_NAME.fullmatch, names))
    if set(items) & set(given_keys):
        raise UsageError(f"{option('item')} cannot be one of the {option('transaction')} columns")
    if given_keys and len(items) == 1:
        return _layout_with_keys(table, read, keys=given_keys, item=items[0], options=options)
    must_be_baskets = bool(options.layout or options.is_long or options.item)
    is_narrow = len(names) <= MAX_NARROW_COLUMNS
    if options.is_table or not (items or must_be_baskets or is_narrow):
        return None

    # The names do not settle it, so find the candidates for each role from the cells.
    cells = read([name for name in names if is_narrow or name in items or _is_named_like_key(name)])
    keys = given_keys or [name for name in cells if _could_be_key(cells[name], is_first=name == names[0], items=items)]
    items = [name for name in items if name not in keys] or _item_candidates(cells, keys)
    # A transaction column that has no repeats says that each row is a whole basket, whatever else repeats.
    unique_keys = [name for name in cells if _TRANSACTION_NAME.fullmatch(name) and name not in keys + items]
    has_key = bool(keys) and not unique_keys

    # A list of items in each cell.
    could_be_listed = len(items) == 1 and not given_keys
    if could_be_listed and _lists_items(cells[items[0]], options, has_key=has_key, width=len(names)):
        if has_key and not options.layout:
            _refuse_ambiguous_lists(table, cells[items[0]], keys)
        return _listed_layout(table, cells[items[0]])
    if options.layout == "baskets":
        raise DataError(
            f"{table.label}: name the column that lists the items with {option('item')}. It has {listed(names)}."
        )

    # Long format: a row for each item of each basket.
    if len(names) == 2 and ITEM_NAME.fullmatch(names[1]):
        keys = keys or unique_keys  # Baskets of one item each.
    if not must_be_baskets and not (keys and items):
        return None
    is_key_certain = len(keys) == 1 and (must_be_baskets or len(names) == 2 or _TRANSACTION_NAME.fullmatch(keys[0]))
    if len(items) != 1 or not (given_keys or is_key_certain):
        _refuse_ambiguous_columns(table, None if given_keys else [cells[name] for name in keys], items)
    return _layout_with_keys(table, read, keys=keys, item=items[0], options=options)


def refuse_long_form(table: Table, cells: dict[str, Cells]) -> None:
    """Stop if a table that was taken as ordinary may be in long format, as a till's export is.

    Whatever the names, the sign is a first column that comes in short runs of uneven length.
    """
    first = cells.get(table.names[0])
    if first is None or not _could_be_key(first, is_first=False, items=[]):
        return
    run_lengths = np.diff(np.flatnonzero(np.diff(first.distinct.codes, prepend=-2, append=-2)))
    is_uneven = 2 * np.bincount(run_lengths).max() < len(run_lengths) or np.median(run_lengths) <= 2
    if MANY_GROUPS <= len(run_lengths) == len(first.distinct.texts) < 0.7 * len(first) and is_uneven:
        text_columns = _item_candidates(
            {name: one for name, one in cells.items() if arrow.is_text(one.values)}, [first.name]
        )
        if items := [name for name in text_columns if MANY_GROUPS <= len(cells[name].distinct.texts) < len(first) / 2]:
            _refuse_ambiguous_columns(table, [first], items)


def _listed_layout(table: Table, cells: Cells) -> ListedLayout:
    return ListedLayout(cells.name, list_separator(cells) or ",", table.shape(None))


def _layout_with_keys(
    table: Table, read: Callable[[list[str]], dict[str, Cells]], *, keys: list[str], item: str, options: LayoutOptions
) -> ListedLayout | LongLayout:
    """Return the long layout, unless each transaction has just one row, which lists its items."""
    cells = read([*keys, item])
    could_be_lists = not options.layout and (is_list(cells[item]) or list_separator(cells[item]))
    if could_be_lists and basket_numbers([cells[key] for key in keys]).max(initial=-1) + 1 == len(cells[item]):
        return _listed_layout(table, cells[item])
    return LongLayout(keys, item, table.shape(None), fill_down=options.fill_down)


def _is_named_like_key(name: str) -> bool:
    return bool(_TRANSACTION_NAME.fullmatch(name) or _GROUP_NAME.fullmatch(name))


def _has_decimals(cells: Cells) -> bool:
    return bool(arrow.matches(cells.distinct.texts, r"^\W*\d+[.,]\d*[1-9]\d*\W*$").any())


def _could_be_key(cells: Cells, *, is_first: bool, items: list[str]) -> bool:
    """Return whether a column could be the transaction key.

    Its values must repeat. It must also have the name for it, or else small groups that are sorted or in the first
    column.
    """
    if cells.name in items and (len(items) == 1 or not _TRANSACTION_NAME.fullmatch(cells.name)):
        return False
    if not cells.is_usable:
        return False
    # Some exports give the receipt's number on its first row alone.
    is_on_first_rows = _TRANSACTION_NAME.fullmatch(cells.name) or (is_first and _heads_runs_of_blanks(cells))
    if len(cells.distinct.texts) > 0.95 * (len(cells) if is_on_first_rows else cells.filled):
        return False
    if _is_named_like_key(cells.name):
        return True
    groups = len(cells.distinct.texts)
    is_sorted = is_on_first_rows or np.count_nonzero(np.diff(cells.distinct.codes)) < groups
    stands_out = (is_sorted and groups >= 3) or (is_first and groups >= MANY_GROUPS)
    return stands_out and len(cells) <= 50 * groups and not _has_decimals(cells)


def _heads_runs_of_blanks(cells: Cells) -> bool:
    """Return whether a column starts with a value, repeats none, and is blank in a third of its rows or more."""
    blank = are_blank(cells)
    return bool(3 * blank.sum() >= len(cells) > 0 and not blank[0] and len(cells.distinct.texts) >= (~blank).sum())


def _item_candidates(cells: dict[str, Cells], keys: list[str]) -> list[str]:
    """Return the columns that could hold items whatever their names: those of words or lists, or the only other one."""
    others = [cells[name] for name in cells if name not in keys and not _AMOUNT_NAME.fullmatch(name)]
    others = [
        column for column in others if is_list(column) or (column.is_usable and not _is_named_like_key(column.name))
    ]
    words = [column.name for column in others if is_list(column) or _has_words(column)]
    return words or [column.name for column in others if len(others) == 1 and not _has_decimals(column)]


def _has_words(cells: Cells) -> bool:
    return bool(2 * arrow.matches(cells.distinct.texts, r"\pL").sum() > len(cells.distinct.texts))


def _lists_items(cells: Cells, options: LayoutOptions, *, has_key: bool, width: int) -> bool:
    """Return whether each cell is a list of items. A comma alone does not show that, as an item's name may have one."""
    if options.layout or is_list(cells) or are_bracketed(text_sample(cells)):
        return options.layout != "long"
    is_named = ITEM_NAME.fullmatch(cells.name) and re.search("s$|list|basket", cells.name, re.IGNORECASE)
    return bool(list_separator(cells) and (is_named or (not has_key and (options.item or width <= 2))))


def _refuse_ambiguous_lists(table: Table, cells: Cells, keys: list[str]) -> None:
    """Stop if, beside a key that repeats, a cell such as `Milk, whole` may be one item.

    In real lists, an item that comes first in one cell comes later in another.
    """
    sample = text_sample(cells)
    separator = list_separator(cells)
    if not separator or are_bracketed(sample):
        return
    parts = [[part.strip() for part in text.split(separator)] for text in sample]
    items_change_position = {first for first, *_ in parts} & {part for _, *later in parts for part in later}
    if not items_change_position or any(map(_TRANSACTION_NAME.fullmatch, keys)):
        example = next(text for text in sample if separator in text)
        raise DataError(
            f"{table.label}: {quoted(example)} in column {quoted(cells.name)} could be one item or a list. "
            f"Use {option('layout', 'long')} if each row has one item, "
            f"or {option('layout', 'baskets')} if each row is a basket."
        )


def _refuse_ambiguous_columns(table: Table, keys: list[Cells] | None, items: list[str]) -> NoReturn:
    """Stop, and name the candidates for the transaction and the item. `keys` is None if the user has named them."""
    ambiguities = []
    remedies = []
    if keys is not None:
        choices = [[key] for key in keys] + [keys] * (len(keys) > 1)
        counts = (
            f"{quoted(','.join(key.name for key in choice))} "
            f"({counted(basket_numbers(choice).max(initial=-1) + 1, 'basket')})"
            for choice in choices
        )
        ambiguities.append(
            f"a transaction could be {' or '.join(counts)}" if keys else "no column is plainly the transaction"
        )
        remedies.append(option("transaction", "COL"))
    if len(items) != 1:
        ambiguities.append(f"an item could be {listed(items)}" if items else "no column is plainly the item")
        remedies.append(option("item", "COL"))
    raise DataError(
        f"{table.label}: {', and '.join(ambiguities)}. Choose with {' and '.join(remedies)}, "
        f"or use {option('layout', 'table')} if each row is a basket."
    )
