"""Which columns of a table hold transactions and items, if any do. It settles only what is certain."""

import re
from collections.abc import Callable
from typing import NoReturn

import numpy as np

from mltool.core.errors import DataError, UsageError, counted, listed, quoted
from mltool.core.option_names import option
from mltool.encoders.basket_layouts import ListedLayout, LongLayout, basket_numbers
from mltool.options.rules import LayoutOptions
from mltool.tables import arrow
from mltool.tables.basket_layout import ITEM_NAME
from mltool.tables.cells.cells import Cells
from mltool.tables.cells.items import are_bracketed, is_list, list_separator, text_sample
from mltool.tables.table import Table

NARROW = 4  # Up to this many columns, a table may be in long form whatever their names.
MANY_GROUPS = 20
_NUMBER = r"[ _-]?(id|no\.?|nr\.?|num|number|#|code|key)"
_TRANSACTION = re.compile(
    rf"(order|invoice|trans(action)?|txn|basket|receipt|ticket|bill|cart|session|visit|sale|bon)s?({_NUMBER})?|tid",
    re.IGNORECASE,
)
_COULD_GROUP = re.compile(rf"(member|customer|client|user|person|patient)({_NUMBER})?|id|.*date.*|.*time(stamp)?", re.I)
_AMOUNT = re.compile(r"qty|quantity|count|amount|total|.*price", re.IGNORECASE)


def find_columns(
    table: Table, options: LayoutOptions, read: Callable[[list[str]], dict[str, Cells]]
) -> ListedLayout | LongLayout | None:
    """None for an ordinary table."""
    unnamed, given_keys = table.unnamed(), table.columns(options.transaction)
    names = [name for name in table.names if name not in unnamed and name not in given_keys]
    items = [table.column(options.item)] if options.item else list(filter(ITEM_NAME.fullmatch, names))
    if set(items) & set(given_keys):
        raise UsageError(f"{option('item')} cannot be one of the {option('transaction')} columns")
    if given_keys and len(items) == 1:
        return _keyed(table, read([*given_keys, *items]), given_keys, items[0], options)
    insisted, is_narrow = bool(options.layout or given_keys or options.item), len(names) <= NARROW
    if options.is_table or not (items or insisted or is_narrow):
        return None
    could_matter = [name for name in names if is_narrow or name in items or _is_named_like_key(name)]
    cells = read(could_matter)
    keys = given_keys or [name for name in cells if _could_be_key(cells[name], name == names[0], items)]
    items = [name for name in items if name not in keys] or _unnamed_items(cells, keys)
    # A transaction column that has no repeats says that each row is a whole basket, whatever else repeats.
    own_keys = [name for name in cells if _TRANSACTION.fullmatch(name) and name not in keys + items]
    has_key = bool(keys) and not own_keys
    if len(items) == 1 and not given_keys and _lists_items(cells[items[0]], has_key, options, len(names)):
        if has_key and not options.layout:
            _refuse_doubtful_lists(table, cells[items[0]], keys)
        return _listed(table, cells[items[0]])
    if len(names) == 2 and ITEM_NAME.fullmatch(names[1]):
        keys = keys or own_keys  # Baskets of one item each.
    if options.layout == "baskets":
        raise DataError(
            f"{table.label}: name the column that lists the items with {option('item')}. It has {listed(names)}."
        )
    if not insisted and not (keys and items):
        return None
    is_plain = len(keys) == 1 and (insisted or len(names) == 2 or _TRANSACTION.fullmatch(keys[0]))
    if len(items) != 1 or not (given_keys or is_plain):
        _refuse(table, None if given_keys else [cells[name] for name in keys], items)
    return _keyed(table, read([*keys, *items]), keys, items[0], options)


def refuse_long_form(table: Table, cells: dict[str, Cells]) -> None:
    """Whatever its names, a table may be a till export if its first column comes in short runs of uneven length."""
    first = cells.get(table.names[0])
    if first is None or not _could_be_key(first, False, []):
        return
    sizes = np.diff(np.flatnonzero(np.diff(first.distinct.codes, prepend=-2, append=-2)))
    is_uneven = 2 * np.bincount(sizes).max() < len(sizes) or np.median(sizes) <= 2
    if MANY_GROUPS <= len(sizes) == len(first.distinct.texts) < 0.7 * len(first) and is_uneven:
        words = _unnamed_items({name: one for name, one in cells.items() if arrow.is_text(one.values)}, [first.name])
        if items := [name for name in words if MANY_GROUPS <= len(cells[name].distinct.texts) < len(first) / 2]:
            _refuse(table, [first], items)


def _listed(table: Table, cells: Cells) -> ListedLayout:
    return ListedLayout(cells.name, list_separator(cells) or ",", table.shape(None))


def _keyed(
    table: Table, cells: dict[str, Cells], keys: list[str], item: str, options: LayoutOptions
) -> ListedLayout | LongLayout:
    """Long form, unless each transaction has just one row, which lists its items."""
    could_be_lists = not options.layout and (is_list(cells[item]) or list_separator(cells[item]))
    if could_be_lists and basket_numbers([cells[key] for key in keys]).max(initial=-1) + 1 == len(cells[item]):
        return _listed(table, cells[item])
    return LongLayout(keys, item, table.shape(None))


def _is_named_like_key(name: str) -> bool:
    return bool(_TRANSACTION.fullmatch(name) or _COULD_GROUP.fullmatch(name))


def _has_decimals(cells: Cells) -> bool:
    return bool(arrow.matches(cells.distinct.texts, r"^\W*\d+[.,]\d*[1-9]\d*\W*$").any())


def _could_be_key(cells: Cells, is_first: bool, items: list[str]) -> bool:
    """Its values repeat, and it has the name for it, or many small groups that are sorted or come first."""
    if cells.name in items and (len(items) == 1 or not _TRANSACTION.fullmatch(cells.name)):
        return False
    # Some exports give the receipt's number on its first row alone.
    rows = len(cells) if _TRANSACTION.fullmatch(cells.name) else cells.filled
    if not cells.is_usable or len(cells.distinct.texts) > 0.95 * rows:
        return False
    if _is_named_like_key(cells.name):
        return True
    groups = len(cells.distinct.texts)
    is_sorted = np.count_nonzero(np.diff(cells.distinct.codes)) < groups
    stands_out = (is_sorted and groups >= 3) or (is_first and groups >= MANY_GROUPS)
    return stands_out and len(cells) <= 50 * groups and not _has_decimals(cells)


def _unnamed_items(cells: dict[str, Cells], keys: list[str]) -> list[str]:
    """The columns of words or lists, or else the only other one."""
    others = [cells[name] for name in cells if name not in keys and not _AMOUNT.fullmatch(name)]
    others = [
        column for column in others if is_list(column) or (column.is_usable and not _is_named_like_key(column.name))
    ]
    words = [column.name for column in others if is_list(column) or _has_words(column)]
    return words or [column.name for column in others if len(others) == 1 and not _has_decimals(column)]


def _has_words(cells: Cells) -> bool:
    return bool(2 * arrow.matches(cells.distinct.texts, r"\pL").sum() > len(cells.distinct.texts))


def _lists_items(cells: Cells, has_key: bool, options: LayoutOptions, width: int) -> bool:
    """A comma may also be part of one item's name, so text needs more to show that it is a list."""
    if options.layout or is_list(cells) or are_bracketed(text_sample(cells)):
        return options.layout != "long"
    is_named = ITEM_NAME.fullmatch(cells.name) and re.search("s$|list|basket", cells.name, re.IGNORECASE)
    return bool(list_separator(cells) and (is_named or (not has_key and (options.item or width <= 2))))


def _refuse_doubtful_lists(table: Table, cells: Cells, keys: list[str]) -> None:
    """Beside a key that repeats, `Milk, whole` may be one item. In real lists, what comes first also comes later."""
    sample, separator = text_sample(cells), list_separator(cells)
    if not separator or are_bracketed(sample):
        return
    parts = [[part.strip() for part in text.split(separator)] for text in sample]
    items_wander = {first for first, *_ in parts} & {part for _, *later in parts for part in later}
    if not items_wander or any(map(_TRANSACTION.fullmatch, keys)):
        example = next(text for text in sample if separator in text)
        raise DataError(
            f"{table.label}: {quoted(example)} in column {quoted(cells.name)} could be one item or a list. "
            f"Use {option('layout', 'long')} if each row has one item, "
            f"or {option('layout', 'baskets')} if each row is a basket."
        )


def _refuse(table: Table, keys: list[Cells] | None, items: list[str]) -> NoReturn:
    """`keys` is None where the user has named them."""
    doubts, mends = [], []
    if keys is not None:
        choices = [[key] for key in keys] + [keys] * (len(keys) > 1)
        counts = (
            f"{quoted(','.join(key.name for key in choice))} "
            f"({counted(basket_numbers(choice).max(initial=-1) + 1, 'basket')})"
            for choice in choices
        )
        doubts.append(
            f"a transaction could be {' or '.join(counts)}" if keys else "no column is plainly the transaction"
        )
        mends.append(option("transaction", "COL"))
    if len(items) != 1:
        doubts.append(f"an item could be {listed(items)}" if items else "no column is plainly the item")
        mends.append(option("item", "COL"))
    raise DataError(
        f"{table.label}: {', and '.join(doubts)}. Choose with {' and '.join(mends)}, "
        f"or use {option('layout', 'table')} if each row is a basket."
    )
