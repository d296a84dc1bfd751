"""Inferring from a text file's first lines whether it has a basket on each line, and how they are written."""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from functools import cache, cached_property
from itertools import groupby, pairwise, takewhile
from string import hexdigits

from mltool.options.reading import ReadOptions
from mltool.tables.cells.categories import category_key
from mltool.tables.cells.items import are_bracketed
from mltool.tables.cells.missing import MISSING_NUMBER
from mltool.tables.cells.numbers import looks_numeric
from mltool.tables.head import TextRow, filled_rows
from mltool.tables.separator import DELIMITERS

MAX_TITLES = 8
FEW_LINES = 20  # Fewer may show a pattern by chance.
ITEM_NAME = re.compile(
    r"(item|product|article|artikel|produkt|produit|good|sku|purchase)s?"
    r"([ _-]?(name|id|code|no|number|description|list|bought|purchased))?|description|stock[ _]?code|baskets?",
    re.IGNORECASE,
)
_COMMENT = re.compile(r'"?(#|%|@|//|sep=)', re.IGNORECASE)
_SURE_COMMENT = re.compile(r'"?((#+|%|//)( |$)|@[A-Z_]{4}|(?i:sep=))')  # Unlike the item `#1 lager`.
_NUMBERED = re.compile(r"(\D*)(\d{1,18})")
_LABELLED = re.compile(r"([\w ]{0,20}\d|[\da-fA-F-]{4,36}) ?:[^:]*")  # As in `T1: bread, milk`.
_DATED = re.compile(r"(\d{4}-\d\d-\d\d|\d\d?[-/.]\d\d?[-/.]\d{4})([ T]\d\d?:[\d:.]+Z?)?")
_DECIMAL = re.compile(r"[-+]?\d*[.,]\d+")


class BasketLayout:
    """The delimiter, titles, header and non-item columns of a file that may have a basket on each line."""

    def __init__(self, lines: list[str], options: ReadOptions, known: Collection[str] = ()) -> None:
        """`lines` are the file's first, with those that the `skip_rows` option covers left blank.

        `known` has the `category_key` of each item that a model knows.
        """
        self._known = known
        self._are_lists = are_bracketed(lines)  # They have no tab, so each line stays one cell.
        self.delimiter = "\t" if self._are_lists else options.delimiter or _find_delimiter(lines, options.quotes, known)
        rows = filled_rows(lines, self.delimiter, options.quotes)
        # Words that pad short baskets, such as R's NA.
        self.fillers = sorted({row.cells[-1] for row in rows if _ends_in_filler(row.cells)})
        if self.fillers:
            rows = [row._replace(cells=["" if cell in self.fillers else cell for cell in row.cells]) for row in rows]
        unrelated = 0 if known and options.header is False else _count_unrelated_rows(rows, known)
        self.titles = _titles(rows, unrelated, self.delimiter, known)
        self._unrelated = unrelated - len(self.titles)
        rows = rows[len(self.titles) :]
        self.first_cells = rows[0].cells if rows else []
        self._below = rows[1:]
        may_be_header = rows and options.header is not False and (self._unrelated or options.header)
        self._item_positions = _find_item_positions(self.first_cells, rows[1:]) if may_be_header else []
        self.has_header = has_header = bool(self._item_positions or (rows and options.header))
        self._body = rows[has_header:]
        above = self.titles + rows[:has_header]
        self.lines_before_body = above[-1].last_line if above else options.skip_rows
        self.lacks_header = not (has_header or self._unrelated)
        self.is_short = len(rows) < 3  # Too short to show that it is a table.

    @cached_property
    def non_item_columns(self) -> dict[int, str]:
        """The name of each position in a line that holds something other than items."""
        if not self._item_positions:
            if self._body and all(_DATED.fullmatch(row.cells[0]) and row.filled > 1 for row in self._body):
                return {0: "date"}
            return {0: "id"} if _has_identifiers(self._body, self._known) else {}
        positions = [
            position
            for position, name in enumerate(self.first_cells)
            if position not in self._item_positions and (name or not position)
        ]
        return {position: self.first_cells[position] or f"c{position + 1}" for position in positions}

    @cached_property
    def _items(self) -> list[list[str]]:
        return [
            [cell for position, cell in enumerate(row.cells) if position not in self.non_item_columns]
            for row in self._body
        ]

    @cached_property
    def inner_delimiter(self) -> str | None:
        """The delimiter between items, if each line has all its items in one cell."""
        cells = [cell for row in self._items for cell in row if cell]
        if self._are_lists:
            return _find_delimiter(cells, quotes=False, known=()).strip() or ","
        if any(sum(map(bool, row)) > 1 for row in self._items) or all(
            category_key(cell) in self._known for cell in cells
        ):
            return None
        found = _find_delimiter(cells, quotes=False, known=self._known)
        return found if found != " " or all(cell.replace(" ", "").isdecimal() for cell in cells) else None

    @property
    def names_item_column(self) -> bool:
        """Whether the first line looks like the header of a table such as `order,item`."""
        return not self.has_header and any(map(ITEM_NAME.fullmatch, self.first_cells))

    @property
    def units_line(self) -> int | None:
        """The number of a line of units below a header such as `tid,items`.

        It is the only line without an identifier, and its words occur in no other.
        """
        if len(self._below) < 3 or not (self._item_positions or self.names_item_column):
            return None
        first, *rest = self._below
        if _has_digit(first.cells[0]) or not all(_has_digit(row.cells[0]) for row in rest):
            return None
        own, seen = (
            set(re.findall(r"\w+", category_key(" ".join(cell for row in rows for cell in row.cells))))
            for rows in ([first], rest)
        )
        return first.first_line if own.isdisjoint(seen) else None

    @property
    def could_be_either(self) -> bool:
        """Whether these could be baskets or a table: a few lines of different words, with no sign of a header."""
        rows = [row.cells for row in self._below]
        are_words = all(len({"", *row}) > len(row) and not any(map(_has_digit, row)) for row in rows)
        is_brief = 0 < len(rows) < FEW_LINES and (2 * len(rows) < FEW_LINES or _lack_columns(rows))
        return is_brief and are_words and not self.names_item_column

    @property
    def is_certain(self) -> bool:
        """Whether the lines are surely baskets.

        Ragged lines are. Lines of one width are only if they read like sets, and not like a table.
        """
        width, agreeing = _usual_width(self._body)
        above = min(
            next((index for index, row in enumerate(self._body) if len(row.cells) == width), 0), self._unrelated
        )
        if width <= 1 or len(self._body) - above - agreeing > max(1, len(self._body) // 10):
            return True
        rows = self._items[above:]
        if not _are_sets(rows):
            return False
        if self._item_positions or (self.non_item_columns and self.inner_delimiter):
            return True
        has_inner_blanks = 2 * sum(any(row[sum(map(bool, row)) :]) for row in rows) > len(rows)
        if self._unrelated > above or has_inner_blanks:
            return False
        return bool(self._known) or agreeing < len(rows) < FEW_LINES or _lack_columns(rows)


def _lack_columns(rows: list[list[str]]) -> bool:
    """Whether rows of one width still are no table.

    They are padded, or have values that turn up in several columns, or are too wide to be without repeats.
    """
    columns = [set(column) - {""} for column in zip(*rows, strict=False)]
    items_change_column = sum(map(len, columns)) > len(set().union(*columns))
    is_padded = items_change_column and len({row.count("") for row in rows}) > 1
    has_key = 3 <= len(list(groupby(row[0] for row in rows))) == len(columns[0]) < 0.8 * len(rows)
    is_wide = len(columns) > 8 and len(set(rows[0]).difference(*rows[1:])) <= len(columns) / 4
    return is_padded or (not has_key and (items_change_column or is_wide))


def _usual_width(rows: list[TextRow]) -> tuple[int, int]:
    """The commonest number of cells, and how many rows have it."""
    return Counter(len(row.cells) for row in rows).most_common(1)[0] if rows else (0, 0)


def _find_delimiter(lines: list[str], quotes: bool, known: Collection[str]) -> str:
    """The delimiter that gives rows of one width, or else the most repeated cells. A space means any blanks."""
    filled = [line.strip() for line in lines if line.strip()]
    # A comma in a title must not hide that blanks separate the items below it.
    could_be_blanks = len(filled) > 3 * MAX_TITLES and 2 * sum(" " in line for line in filled) > len(filled)
    text = "".join(filled[MAX_TITLES:] if could_be_blanks else filled)
    present = [delimiter for delimiter in DELIMITERS if delimiter in text]

    def score(delimiter: str) -> tuple[float, ...]:
        rows = filled_rows(lines, delimiter, quotes)
        cells = Counter(cell for row in rows for cell in row.cells if cell)
        width, agreeing = _usual_width(rows)
        even = agreeing * (delimiter in present and width > 1 and agreeing >= max(3, 0.9 * len(rows)))
        recognised = (
            sum(count * len(cell) for cell, count in cells.items() if category_key(cell) in known) if known else 0
        )
        return even, recognised, delimiter in present, delimiter != " ", cells.total() - len(cells), cells.total()

    labels = {match[1] for line in filled if (match := _LABELLED.fullmatch(line))}
    if len(labels) == len(filled) > 1:
        return ":"
    candidates = [*DELIMITERS, " "] if known else present or [" "]  # Names have spaces, so blanks come last.
    return max(candidates, key=score) if len(candidates) > 1 else candidates[0]


def _ends_in_filler(cells: list[str]) -> bool:
    return len(cells) > 2 and cells[-1] == cells[-2] != "" and cells[-1].lower() in MISSING_NUMBER


def _has_digit(cell: str) -> bool:
    return any(map(str.isdecimal, cell))


def _words(cells: Iterable[str]) -> list[str]:
    return [cell for cell in cells if cell and not looks_numeric(cell)]


def _count_unrelated_rows(rows: list[TextRow], known: Collection[str]) -> int:
    """The number of leading rows that share no word with the rows below: titles, a header, or rare baskets."""
    key = cache(category_key)

    def is_unrelated(index: int) -> bool:
        cells = rows[index].cells
        below = rows[index + 1 :]
        copies = sum(row.cells == cells for row in below)
        seen = {key(cell) for row in below if row.cells != cells for cell in row.cells}
        words = _words(cells) or ([] if below and _words(below[0].cells) else list(filter(None, cells)))
        return 10 * copies <= len(below) and not any(key(word) in seen or key(word) in known for word in words)

    return len(list(takewhile(is_unrelated, range(min(len(rows), MAX_TITLES)))))


def _titles(rows: list[TextRow], unrelated: int, delimiter: str, known: Collection[str]) -> list[TextRow]:
    """The title rows among the first `unrelated` rows.

    They are comments, or a blank line or a header sets them apart, or they are words above numbers.
    """
    blank_line_follows = [below.first_line > row.last_line + 1 for row, below in pairwise(rows)]
    are_numbers = all(cell.isdecimal() for row in rows[unrelated:][:20] for cell in row.cells if cell)
    count = 0
    comment = _SURE_COMMENT if known else _COMMENT
    for index, row in enumerate(rows[: min(unrelated, len(rows) - 1)]):
        is_set_apart = (
            blank_line_follows[index] and 4 * sum(blank_line_follows[unrelated:]) < len(blank_line_follows) - unrelated
        )
        is_above_header = index + 1 < unrelated and _find_item_positions(rows[index + 1].cells, rows[index + 2 :])
        is_prose = are_numbers and unrelated < len(rows) and not row.cells[0].isdecimal()
        is_narrow = row.filled == 1 or ((row.filled == 2 or delimiter == " ") and len(row.cells) != len(rows[-1].cells))
        is_comment = count == index and comment.match(row.cells[0]) and (is_narrow or " " in row.cells[0])
        stands_out = is_set_apart or (is_prose and delimiter == " ")
        if known:  # A new basket may have only new items, and it still needs its row.
            stands_out = stands_out and index + 2 < len(rows) and _has_identifiers(rows[index + 1 :], known)
        if is_comment or (is_narrow and (is_above_header or stands_out)):
            count = index + 1
    return rows[:count]


def _find_item_positions(names: list[str], below: list[TextRow]) -> list[int]:
    """The positions of the items in a header such as `order,item 1,item 2` or `id,items`. Empty for other rows."""
    stems = {position: match[1] for position, name in enumerate(names) if (match := _NUMBERED.fullmatch(name))}
    for stem, count in Counter(stems.values()).most_common(1):
        positions = [position for position in stems if stems[position] == stem]
        cells = (cell for row in below[:20] for cell in row.cells[positions[0] : positions[-1] + 1])
        numbers = sorted(int(names[position].removeprefix(stem)) for position in positions)
        is_default = stem in ("", "V", "c", "Column") and numbers[-1] <= count and _words(cells)
        if count > 1 and (is_default or ITEM_NAME.fullmatch(stem.strip(" _-.#"))):
            return positions
    last = max((position for position, name in enumerate(names) if name), default=0)
    is_list = last == 0 or not below or 4 * sum(any(row.cells[last + 1 :]) for row in below) > len(below)
    return [last] if is_list and ITEM_NAME.fullmatch(names[last]) else []


def _has_identifiers(rows: list[TextRow], known: Collection[str]) -> bool:
    return _has_rising_numbers(rows, known) or _has_unique_codes(rows, known)


def _has_unique_codes(rows: list[TextRow], known: Collection[str]) -> bool:
    """Whether the lines begin with decimal or hexadecimal codes, in any order, that are seen nowhere else."""
    firsts = [row.cells[0] for row in rows]
    stem = firsts[0].rstrip(hexdigits + "-") if rows else ""
    code = re.compile(re.escape(stem) + f"[{hexdigits}-]+")
    if not 1 < len(set(firsts)) == len(rows) < 2 * sum(map(_has_digit, firsts)) or not all(map(code.fullmatch, firsts)):
        return False
    others = [cell for row in rows for cell in row.cells[1:] if cell]
    if not others or not set(firsts).isdisjoint(others) or any(category_key(first) in known for first in firsts):
        return False
    # Among items that are codes too, only their many repeats set the identifiers apart.
    alike = any(code.fullmatch(cell) and _has_digit(cell) for cell in others)
    return not alike or (len(rows) >= FEW_LINES and 2 * len(set(others)) <= len(others))


def _has_rising_numbers(rows: list[TextRow], known: Collection[str]) -> bool:
    """Whether the lines begin with rising numbers, or with codes such as T1, T2."""
    firsts = [match for row in rows if (match := _NUMBERED.fullmatch(row.cells[0]))]
    if not rows or len(firsts) < len(rows) or len({match[1] for match in firsts}) > 1:
        return False
    numbers = [int(match[2]) for match in firsts]
    if numbers != sorted(set(numbers)):
        return False
    others = [cell for row in rows for cell in row.cells[1:] if cell]
    alike = any((match := _NUMBERED.fullmatch(cell)) and match[1] == firsts[0][1] for cell in others)
    return bool(others) and (
        len(rows) >= FEW_LINES or not (alike or any(category_key(first[0]) in known for first in firsts))
    )


def _are_sets(rows: list[list[str]]) -> bool:
    """Whether the rows read like sets of items. Tables have decimals, and the same value twice in a row."""
    repeating = sum(len({"", *row}) <= len(row) - row.count("") for row in rows)
    return 2 * repeating <= len(rows) and not any(_DECIMAL.fullmatch(cell) for row in rows[:20] for cell in row)
