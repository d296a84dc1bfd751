"""The rows of an ordinary table as baskets: a ticked column is an item, and so is `column=value`."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from msgspec import Struct, field

from mltool.core.arrays import Ints, are_whole, starts_of
from mltool.core.text import folded
from mltool.interfaces.baskets import Baskets, ItemSets
from mltool.interfaces.dataset import Categories, Column, Numbers
from mltool.tables.cells.categories import in_natural_order

MAX_UNBINNED_VALUES = 8  # A column with no more numbers than this is not binned.
COMMON_SHARE = 0.05  # Of a column, for zeros or negative numbers to be more than an exception.
SMALL_COUNT = 10
LEAST_QUANTITY = 1e-9  # Goods may be sold by weight.
_TRUE_WORDS = {"1", "true", "t", "yes", "y", "x", "✓", "✔", "ja", "oui"}
_FALSE_WORDS = {"0", "false", "f", "no", "n", "nein", "non"}


class ItemColumn(Struct, frozen=True, forbid_unknown_fields=True):
    """The items that one column can give: one for each of its categories or bins."""

    name: str
    items: list[str]  # One for each category or bin; empty where it is no item.
    lows: list[float] = field(default_factory=list)  # The least number of each bin.
    exact: bool = False  # Whether each bin is that one number.

    def item_indices(self, column: Column) -> Ints:
        """Each row's index in `items`, or -1."""
        if isinstance(column, Categories):
            return column.codes.astype(np.int64)
        assert isinstance(column, Numbers)
        item_indices = np.searchsorted(self.lows[1:], column.values, side="right")
        return np.where(
            np.array(self.lows)[item_indices] == column.values if self.exact else ~np.isnan(column.values),
            item_indices,
            -1,
        )


class ItemEncoding(Struct, frozen=True, dict=True, forbid_unknown_fields=True):
    """The items that each column of a table can give."""

    columns: list[ItemColumn]

    @classmethod
    def fit(cls, columns: Sequence[Column], one_hot: set[str], bins: int) -> "ItemEncoding":
        """Make one item of each `one_hot` column, and an item of each category or bin of the others."""
        return cls(
            [_flag_items(column) if column.name in one_hot else _value_items(column, bins) for column in columns]
        )

    @cached_property
    def items(self) -> list[str]:
        """All the items, sorted."""
        return in_natural_order([*{item for column in self.columns for item in column.items if item}])

    @property
    def is_one_hot(self) -> bool:
        """Whether some columns are items themselves, ticked in the baskets that have them."""
        return any(column.name in column.items for column in self.columns)

    def encode(self, columns: Sequence[Column], rows: int) -> Baskets:
        """A basket for each row."""
        numbers = {item: number for number, item in enumerate(self.items)}
        cells = np.empty((rows, len(columns)), np.int32)
        for index, (encoding, column) in enumerate(zip(self.columns, columns, strict=True)):
            cells[:, index] = np.array([*(numbers.get(item, -1) for item in encoding.items), -1])[
                encoding.item_indices(column)
            ]
        is_present = cells >= 0
        return Baskets(self.items, ItemSets(starts_of(is_present.sum(axis=1)), cells[is_present]))


def one_hot_columns(columns: Sequence[Column]) -> set[str]:
    """The columns that say whether a basket has an item, or how many, if the table is mostly made of such."""
    flags = {column.name for column in columns if is_flag(column)}
    counts = {column.name for column in columns if _is_quantity(column)}
    ticked = flags | counts if 2 * len(counts) >= len(columns) else flags
    if 4 * len(ticked) < 3 * len(columns):
        return set()
    if 2 * len(counts - flags) > len(columns):  # Among quantities, an item that every basket has shows no zero.
        ticked |= {column.name for column in columns if _has_small_counts(column)}
    return ticked


def is_flag(column: Column) -> bool:
    """Whether a column holds only yes and no, however they are spelled."""
    if isinstance(column, Categories):
        return set(map(folded, column.categories)) <= {*_TRUE_WORDS, *_FALSE_WORDS, folded(column.name)}
    return isinstance(column, Numbers) and not ((column.values != 0) & (np.abs(column.values - 1) > 0)).any()


def _is_quantity(column: Column) -> bool:
    """Whether a column could say how much of an item each basket has: 0 or a blank for none, and a few returns."""
    if not isinstance(column, Numbers) or np.mean(column.values < 0) > COMMON_SHARE:
        return False
    zeros = np.mean(column.values == 0)
    is_mostly_blank = np.mean(np.isnan(column.values)) >= 0.5 and are_whole(column.values)
    return bool(zeros >= COMMON_SHARE or is_mostly_blank or (zeros and _has_small_counts(column)))


def _has_small_counts(column: Column) -> bool:
    if not isinstance(column, Numbers) or not are_whole(column.values):
        return False
    return bool(np.mean((column.values >= 0) & (column.values <= SMALL_COUNT)) > 0.5)


def _flag_items(column: Column) -> ItemColumn:
    if isinstance(column, Categories):
        return ItemColumn(
            column.name, ["" if folded(category) in _FALSE_WORDS else column.name for category in column.categories]
        )
    return ItemColumn(column.name, ["", column.name], [0.0, LEAST_QUANTITY])


def _value_items(column: Column, bins: int) -> ItemColumn:
    if isinstance(column, Categories):
        return ItemColumn(column.name, [f"{column.name}={category}" for category in column.categories])
    assert isinstance(column, Numbers)
    values = np.sort(column.values[~np.isnan(column.values)])
    firsts = np.flatnonzero(np.diff(values, prepend=-np.inf))
    exact = len(firsts) <= max(MAX_UNBINNED_VALUES, bins)
    if not exact:
        firsts = _quantile_cuts(firsts, len(values), bins)
    lows = values[firsts].tolist()
    highs = values[np.append(firsts, len(values))[1:] - 1].tolist()
    ranges = (
        _spelled(low) + (f"..{_spelled(high)}" if high > low else "") for low, high in zip(lows, highs, strict=True)
    )
    return ItemColumn(column.name, [f"{column.name}={text}" for text in ranges] or [""], lows or [0.0], exact)


def _quantile_cuts(firsts: Ints, rows: int, bins: int) -> Ints:
    """Of the places where a new value begins, those nearest to the quantiles, and the very first."""
    wanted = np.arange(1, bins) * rows / bins
    after = np.searchsorted(firsts, wanted).clip(1, len(firsts) - 1)
    nearer = after - ((wanted - firsts[after - 1] < firsts[after] - wanted) & (after > 1))
    return firsts[sorted({0, *nearer.tolist()})]


def _spelled(number: float) -> str:
    return repr(number + 0.0).removesuffix(".0")
