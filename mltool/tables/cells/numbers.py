"""Parsing numbers as people write them: with thousands separators, currencies, per cent signs and units."""

import re
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from msgspec import Struct
from msgspec.structs import replace

from mltool.core.arrays import Floats, Mask, are_whole, min_and_max
from mltool.core.option_names import option
from mltool.interfaces.dataset import Numbers
from mltool.tables import arrow
from mltool.tables.arrow import Values
from mltool.tables.cells.cells import CellProblem, Cells
from mltool.tables.cells.durations import ClockFormat, read_durations
from mltool.tables.cells.missing import MISSING_NUMBER
from mltool.tables.limits import MAX_MAGNITUDE

EXACT_INTEGERS = 2.0**53
_CURRENCY = r"(?:US|R|A|C)?\$|[€£¥₹₩₽₺₪¢]|USD|EUR|GBP|CHF"
_GROUP_SEPARATORS = " '\u2019\xa0\u202f"
_WITH_UNIT = re.compile(r"[-+]?\d[\d.,]* ?((?:[^\W\d_]|°)[\w°/]{0,7})(?<!\d)")
_FULL_WIDTH = "[\uff10-\uff19]"
_LOOKS_NUMERIC = re.compile(
    rf"[-+\u2212(]?(?:{_CURRENCY})?\s?[-+\u2212(]?[.,]?\d[\d.,{_GROUP_SEPARATORS}]*(?:[eE][-+]?\d+)?\s?(?:{_CURRENCY}|%)?[-)]?"
)


def _pattern(decimal: str) -> str:
    """The pattern of a number with this decimal separator, in Western or Indian digit grouping."""
    separator = re.escape(decimal)
    group = f"[{',' if decimal == '.' else '.'}{_GROUP_SEPARATORS}]"
    whole = rf"[0-9]+|[1-9][0-9]{{0,2}}(?:{group}[0-9]{{3}})+|[1-9][0-9]?(?:{group}[0-9][0-9])+{group}[0-9]{{3}}"
    return rf"^[-+]?(?:(?:{whole})(?:{separator}[0-9]*)?|{separator}[0-9]+)(?:[eE][-+]?[0-9]+)?$"


_PATTERNS = {decimal: _pattern(decimal) for decimal in ".,"}


def looks_numeric(cell: str) -> bool:
    """Whether a cell looks like a number in any locale. It is a quick test, which parsing may yet fail."""
    return _LOOKS_NUMERIC.fullmatch(cell) is not None


def evident_decimal(cells: Iterable[str]) -> str | None:
    """The decimal separator, if cells that can be read in only one way nearly all agree on it."""
    votes = {".": 0, ",": 0}
    for cell in cells:
        if "." in cell or "," in cell:
            fitting = [separator for separator in votes if re.match(_PATTERNS[separator], cell.strip("$€£% "))]
            if len(fitting) == 1:
                votes[fitting[0]] += 1
                if abs(votes["."] - votes[","]) >= 20:
                    break
    return next((separator for separator, count in votes.items() if count > 0.9 * sum(votes.values())), None)


def _cast(texts: Values) -> Floats | None:
    with suppress(pa.ArrowInvalid):
        arrow.cast(texts.slice(0, 16), pa.float64())  # A failing cast is slow, so let it fail on a few.
        return arrow.to_floats(texts)
    return None


def _without_missing(texts: Values) -> Values:
    texts = arrow.trimmed(texts)
    return arrow.without(texts, arrow.is_in(arrow.call("ascii_lower", texts), MISSING_NUMBER))


def _begins_with_other_text(texts: Values) -> bool:
    """Whether the first cells already show more than bare numbers and missing values."""
    first = arrow.trimmed(texts[:4]).to_pylist()
    if any(cell and not looks_numeric(cell) and cell.lower() not in MISSING_NUMBER for cell in first):
        return True
    return len(texts) > 2000 and _cast(_without_missing(texts[:200])) is None


def _has_codes(texts: Values, numbers: Floats) -> bool:
    """Whether whole numbers have leading zeros, or more digits than a float can hold."""
    if not arrow.is_text(texts):
        return pa.types.is_integer(texts.type) and bool((np.abs(numbers) >= EXACT_INTEGERS).any())
    if not are_whole(numbers):
        return False
    data, starts = arrow.text_bytes(texts)
    firsts = starts[:-1][np.diff(starts) > 1]
    seconds = data[firsts[data[firsts] == ord("0")] + 1]
    if ((seconds >= ord("0")) & (seconds <= ord("9"))).any():
        return True
    return bool((np.abs(numbers) >= EXACT_INTEGERS).any() and arrow.matches(texts, r"^\d{16,}$").any())


def has_huge(numbers: Floats) -> bool:
    """Whether any number is past `MAX_MAGNITUDE`."""
    low, high = min_and_max(numbers)
    return bool(max(high, -low) > MAX_MAGNITUDE)


def plain_numbers(cells: Cells, codes_are_text: bool = False) -> Floats | None:
    """The cells as floats if they are all bare numbers or missing, which is the fast path; otherwise None.

    With `codes_are_text`, digits with leading zeros, or too many for a float, give None too.
    """
    texts = cells.values
    if cells.is_number:
        numbers = arrow.to_floats(texts)
    elif not arrow.is_text(texts):
        return None
    else:
        if cells.decimal != ".":
            data = bytes(arrow.concatenated_bytes(texts))
            if b"." in data or (cells.decimal is None and b"," in data):
                return None
            texts = arrow.replaced(texts, ",", ".", regex=False)
        found = _cast(texts)
        if found is None and not _begins_with_other_text(texts):
            texts = _without_missing(texts)
            found = _cast(texts)
        if found is None:
            return None
        numbers = found
    if has_huge(numbers):
        return None
    return None if codes_are_text and _has_codes(texts, numbers) else numbers


class NumberMatches(NamedTuple):
    """Which distinct values of a column can be read as numbers, under each decimal separator."""

    bare: Values  # Without currency or per cent signs, and with a plain minus.
    percent: Mask
    fits: dict[str, Mask]  # For each decimal separator.
    words: Mask  # Neither a number nor a missing value.

    @classmethod
    def of(cls, cells: Cells) -> "NumberMatches":
        """Match a column's distinct values against the patterns of numbers."""
        texts = cells.distinct.texts
        if arrow.matches(texts, _FULL_WIDTH).any():
            texts = arrow.normalized(texts)
        bare = arrow.replaced(
            texts, rf"[{_GROUP_SEPARATORS}]*(?:{_CURRENCY})[{_GROUP_SEPARATORS}]*|[{_GROUP_SEPARATORS}]*%$", ""
        )
        bare = arrow.replaced(bare, "^(?:\\((.*)\\)|\u2212(.*)|(.+)-)$", r"-\1\2\3")
        fits = {separator: arrow.matches(bare, pattern) for separator, pattern in _PATTERNS.items()}
        words = ~(fits["."] | fits[","] | cells.distinct.among(MISSING_NUMBER))
        return cls(bare, arrow.matches(texts, "%$") & ~words, fits, words)

    @property
    def numbers(self) -> Mask:
        """Which values are numbers under either decimal separator."""
        return self.fits["."] | self.fits[","]

    def decimal(self, cells: Cells, known: str | None) -> str | None:
        """The column's decimal separator, or None where it makes no difference. `known` is that of training."""
        if cells.is_number:
            return None
        if cells.decimal_is_given:
            return cells.decimal
        only = {".": self.fits["."] & ~self.fits[","], ",": self.fits[","] & ~self.fits["."]}
        votes = {separator: int(cells.distinct.counts[values].sum()) for separator, values in only.items()}
        fewer, more = sorted(votes, key=votes.__getitem__)
        if votes[fewer] > max(1, votes[more] // 50) or votes[fewer] == votes[more] > 0:
            raise cells.error(
                only[fewer], f"has '{fewer}' as its decimal separator, but other cells have '{more}'. Fix one kind."
            )
        if votes[more]:
            return more
        either = self.numbers & arrow.matches(self.bare, "[.,]")
        if not either.any():
            return known
        # Nobody prices things to three decimals, so a currency is a hint too.
        texts = cells.distinct.texts
        hints = {cells.decimal, known, *"." * int(arrow.matches(texts, r"^[-(]?[$£]\d+,").any())} - {None}
        if arrow.matches(texts, r"€.*\.|\..*€").any() and "." in hints and not known:
            hints.add(",")
        if len(hints) == 1:
            return hints.pop()
        remedy = f"Use {option('decimal', '.')} or {option('decimal', ',')}"
        raise cells.error(either, f"could have a decimal separator or a thousands separator. {remedy}")

    def values(self, decimal: str | None) -> Floats:
        """Each distinct value as a float, or NaN if it is no number under this decimal separator."""
        separator = decimal or "."
        texts = arrow.replaced(arrow.without(self.bare, ~self.fits[separator]), rf"[^-+0-9eE{separator}]", "")
        numbers = arrow.to_floats(arrow.replaced(texts, ",", ".", regex=False))
        numbers = np.where(np.abs(numbers) > MAX_MAGNITUDE, np.nan, numbers)
        return np.where(self.percent, numbers / 100, numbers)


class NumberSpec(Struct, frozen=True, tag_field="kind", tag="number"):
    """How to read a numeric column: its decimal separator, per cent sign and unit, as in training."""

    name: str
    decimal: str | None = None  # Only where the training file could not be read as bare numbers.
    percent: bool = False
    unit: str = ""  # Such as the kg after every number.
    words: list[str] = []  # Those that often stood for a missing value in training.
    clock: ClockFormat | None = None  # Where the numbers were clock times or durations.

    def read(self, cells: Cells) -> tuple[Numbers, list[CellProblem]]:
        """The cells as numbers, and a cell problem if some are unreadable."""
        if self.clock and arrow.is_text(cells.values):
            return read_durations(self.name, cells, self.clock)
        cells = _without_unit(cells, self.unit)
        is_special = self.percent or (self.decimal == "," and cells.decimal != "," and not cells.is_number)
        if not is_special and (plain := plain_numbers(cells)) is not None:
            return Numbers(self.name, plain), []
        return self.column(cells, NumberMatches.of(cells))

    def column(self, cells: Cells, matches: NumberMatches) -> tuple[Numbers, list[CellProblem]]:
        """As `read`, for cells that are already matched against the patterns of numbers."""
        values = matches.values(matches.decimal(cells, self.decimal))
        if (unlike := (matches.percent != self.percent) & (np.abs(values) > self.percent)).any():
            others = "the others" if matches.percent.any() and self.percent else "training"
            raise cells.error(unlike, f"{'lacks the' if self.percent else 'has a'} per cent sign, unlike {others}.")
        values = np.select([cells.distinct.among(["true"]), cells.distinct.among(["false"])], [1.0, 0.0], values)
        unreadable = np.isnan(values) & ~cells.distinct.among([*MISSING_NUMBER, *self.words])
        return Numbers(self.name, cells.distinct.per_row(values, np.nan)), cells.problems("unreadable", unreadable)


def _without_unit(cells: Cells, unit: str) -> Cells:
    if not unit or not arrow.is_text(cells.values):
        return cells
    return cells.with_values(arrow.replaced(cells.values, rf"(?i)\s*\Q{unit}\E\s*$", ""))


def _common_unit(cells: Cells) -> str:
    """The word after every number. A few different values, such as "36 months", do as well as categories."""
    sample = [_WITH_UNIT.fullmatch(text) for text in cells.distinct.sample() if text.lower() not in MISSING_NUMBER]
    units = {match[1].lower() if match else "" for match in sample}
    return units.pop() if len(units) == 1 and len(sample) > 10 else ""


def infer_numbers(cells: Cells, forced: bool) -> tuple[NumberSpec, Numbers, list[CellProblem]] | None:
    """Read the cells as numbers, or return None if they are not. A few words among them do not make categories.

    With `forced`, they are numbers whatever they look like.
    """
    if (plain := plain_numbers(cells, codes_are_text=not forced)) is not None:
        return NumberSpec(cells.name), Numbers(cells.name, plain), []
    if not forced and plain_numbers(cells) is not None:
        return None
    has_numbers = any(map(looks_numeric, cells.distinct.sample()))
    unit = "" if has_numbers else _common_unit(cells)
    if not (forced or has_numbers or unit):
        return None
    bare = _without_unit(cells, unit)
    matches = NumberMatches.of(bare)
    if not forced and not cells.is_number and not _mostly_numbers(matches, bare):
        return None
    spec = NumberSpec(
        cells.name, decimal=matches.decimal(bare, known=None), percent=bool(matches.percent.any()), unit=unit
    )
    common = arrow.take(bare.distinct.texts, np.flatnonzero(matches.words & (bare.distinct.counts > 2))[:5])
    return replace(spec, words=[word.lower() for word in common.to_pylist()]), *spec.column(bare, matches)


def _mostly_numbers(matches: NumberMatches, cells: Cells) -> bool:
    if (
        arrow.matches(cells.distinct.texts, r"^(0\d+|\d{16,})$").any()
        and not arrow.matches(matches.bare, r"\d[.,]\d").any()
    ):
        return False
    number_rows, word_rows = (int(cells.distinct.counts[values].sum()) for values in (matches.numbers, matches.words))
    if matches.numbers.sum() >= 20:
        return bool(matches.words.sum() <= 5 or word_rows <= number_rows / 10)
    # Among a few different numbers, a word that keeps coming back is one more category, like "3+".
    allowed = number_rows / (10 if cells.distinct.counts[matches.words].max(initial=0) <= 2 else 50)
    return word_rows <= max(1, allowed) and number_rows > 2 * word_rows
