"""Parsing numbers as people write them: with thousands separators, currencies, per cent signs and units."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from msgspec import Struct
from msgspec.structs import replace

from mltool.core.arrays import Floats, Mask
from mltool.core.option_names import option
from mltool.interfaces.dataset import Numbers
from mltool.tables import arrow
from mltool.tables.arrow import Values
from mltool.tables.cells.categories import read_ticks
from mltool.tables.cells.cells import CellProblem, Cells
from mltool.tables.cells.codes import are_codes
from mltool.tables.cells.durations import ClockFormat, read_durations, refuse_bare_hours
from mltool.tables.cells.missing import MISSING_NUMBER
from mltool.tables.cells.notation import CURRENCY, GROUP_SEPARATORS, Notation, Units, has_any_number, in_ascii_digits
from mltool.tables.limits import MAX_MAGNITUDE

_SMALL_WHOLE = r"[1-9][0-9]{0,2}"
_DOT_GROUPED = rf"0|-?{_SMALL_WHOLE}(?:\.[0-9]{{3}})?"
_LOOKS_NUMERIC = re.compile(
    rf"[-+\u2212(]?(?:{CURRENCY})?\s?[-+\u2212(]?[.,]?\d[\d.,{GROUP_SEPARATORS}]*(?:[eE][-+]?\d+)?\s?(?:{CURRENCY}|%)?[-)]?"
)


def _pattern(decimal: str) -> str:
    """The pattern of a number with this decimal separator, in Western or Indian digit grouping."""
    separator = re.escape(decimal)
    group = f"[{',' if decimal == '.' else '.'}{GROUP_SEPARATORS}]"
    whole = rf"[0-9]+|[1-9][0-9]{{0,2}}(?:{group}[0-9]{{3}})+|[1-9][0-9]?(?:{group}[0-9][0-9])+{group}[0-9]{{3}}"
    return rf"^[-+]?(?:(?:{whole})(?:{separator}[0-9]*)?|{separator}[0-9]+)(?:[eE][-+]?[0-9]+)?$"


_PATTERNS = {decimal: _pattern(decimal) for decimal in ".,"}


def looks_numeric(cell: str) -> bool:
    """Whether a cell looks like a number in any locale. It is a quick test, which parsing may yet fail."""
    return _LOOKS_NUMERIC.fullmatch(cell) is not None


def _fitting_decimals(cell: str) -> list[str]:
    if re.fullmatch(r"-?[0-9]+\.(?:[0-9]{1,2}|[0-9]{4,})", cell):  # The usual case spares compiling the patterns.
        return ["."]
    return [separator for separator, pattern in _PATTERNS.items() if re.match(pattern, cell)]


def evident_decimal(cells: Iterable[str]) -> str | None:
    """The decimal separator, if cells that can be read in only one way nearly all agree on it."""
    votes = {".": 0, ",": 0}
    for cell in cells:
        if "." in cell or "," in cell:
            fitting = _fitting_decimals(cell.strip("$€£% "))
            if len(fitting) == 1:
                votes[fitting[0]] += 1
                if abs(votes["."] - votes[","]) >= 20:
                    break
    return next((separator for separator, count in votes.items() if count > 0.9 * sum(votes.values())), None)


def are_comma_grouped(cells: Sequence[str]) -> bool:
    """Whether a column has cells such as `1,395` beside `953`. With three decimals, that would be `953,000`."""
    patterns = (rf"\D*{_SMALL_WHOLE},[0-9]{{3}}\D*", rf"\D*{_SMALL_WHOLE}\D*")
    return all(any(re.fullmatch(pattern, cell) for cell in cells) for pattern in patterns)


def fit_dot_grouping(cells: Iterable[str]) -> bool:
    """Whether every dot in these numbers could be a thousands separator."""
    return all(re.fullmatch(_DOT_GROUPED, cell) for cell in cells)


def _seem_dot_grouped(texts: Values) -> bool:
    """Whether numbers such as `1.299` and `12.400` stand beside `950`, which with three decimals would be `950.000`."""
    if ord(".") not in arrow.text_bytes(texts)[0] or not fit_dot_grouping(filter(None, texts[:8].to_pylist())):
        return False
    lengths = arrow.lengths(texts)
    short = arrow.take(texts, np.flatnonzero((lengths > 0) & (lengths <= 3)))
    if not arrow.matches(short, f"^{_SMALL_WHOLE}$").any():
        return False
    texts = arrow.distinct(texts)[0]
    if not arrow.matches(texts, f"^(?:{_DOT_GROUPED})?$").all():
        return False
    # A program that drops the zeros of 950.000 drops those of 12.400 too. A lone fraction may be an imputed mean.
    are_many = arrow.matches(texts, r"\.").sum() > 1 and arrow.matches(short, r"^\d{3}$").any()
    return bool(are_many or arrow.matches(texts, r"\...0$").any())


def _has_only(texts: Values, characters: bytes) -> bool:
    """Whether the texts have no other characters. It is much faster than a pattern."""
    return not bytes(arrow.concatenated_bytes(texts)).translate(None, characters)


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


def has_huge(numbers: Floats) -> bool:
    """Whether any number is past `MAX_MAGNITUDE`."""
    return bool((numbers > MAX_MAGNITUDE).any() or (numbers < -MAX_MAGNITUDE).any())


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
        if not cells.decimal_is_given and cells.decimal == "." and _seem_dot_grouped(texts):
            return None
    if has_huge(numbers):
        return None
    return None if codes_are_text and are_codes(texts, numbers) else numbers


class NumberMatches(NamedTuple):
    """Which distinct values of a column can be read as numbers, under each decimal separator."""

    bare: Values  # Without currency or per cent signs, and with a plain minus.
    percent: Mask
    fits: dict[str, Mask]  # For each decimal separator.
    words: Mask  # Neither a number nor a missing value.

    @classmethod
    def of(cls, texts: Values) -> "NumberMatches":
        """Match a column's distinct values against the patterns of numbers."""
        bare = texts = in_ascii_digits(texts)
        if not _has_only(texts, b"0123456789.,"):
            blanks = f"[{GROUP_SEPARATORS}]*"
            bare = arrow.replaced(bare, f"{blanks}(?:{CURRENCY}){blanks}|{blanks}%$", "")
            bare = arrow.replaced(bare, "^(?:\\((.*)\\)|\u2212(.*)|(.+)-)$", r"-\1\2\3")
        fits = {separator: arrow.matches(bare, pattern) for separator, pattern in _PATTERNS.items()}
        words = ~(fits["."] | fits[","] | arrow.is_in(arrow.call("ascii_lower", texts), MISSING_NUMBER))
        return cls(bare, arrow.matches(texts, "%$") & ~words, fits, words)

    @property
    def numbers(self) -> Mask:
        """Which values are numbers under either decimal separator."""
        return self.fits["."] | self.fits[","]

    def decimal(self, cells: Cells, known: str | None, doubts_dots: bool = True) -> str | None:
        """The column's decimal separator, or None where it makes no difference. `known` is that of training.

        With `doubts_dots`, a column that seems to group thousands with dots is ambiguous even in a file of decimals.
        """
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
        if not hints and cells.is_comma_separated and are_comma_grouped(texts.to_pylist()):
            return "."
        if "." in hints and not known:
            is_grouped = doubts_dots and _seem_dot_grouped(arrow.take(self.bare, np.flatnonzero(self.numbers)))
            if is_grouped or (either & arrow.matches(texts, r"€.*\.|\..*€")).any():
                hints.add(",")
        if len(hints) == 1:
            return hints.pop()
        remedy = f"Use {option('decimal', '.')} or {option('decimal', ',')}"
        raise cells.error(either, f"could have a decimal separator or a thousands separator. {remedy}")

    def values(self, decimal: str | None) -> Floats:
        """Each distinct value as a float, or NaN if it is no number under this decimal separator."""
        separator = decimal or "."
        texts = arrow.without(self.bare, ~self.fits[separator])
        texts = arrow.replaced(texts, "," if separator == "." else ".", "", regex=False)
        if not _has_only(texts, b"0123456789.,-"):
            texts = arrow.replaced(texts, f"[{GROUP_SEPARATORS}]", "")
        numbers = arrow.to_floats(arrow.replaced(texts, ",", ".", regex=False))
        numbers = np.where(np.abs(numbers) > MAX_MAGNITUDE, np.nan, numbers)
        return np.where(self.percent, numbers / 100, numbers)


class NumberSpec(Struct, frozen=True, tag_field="kind", tag="number"):
    """How to read a numeric column: its decimal separator, per cent sign and units, as in training."""

    name: str
    decimal: str | None = None  # Only where the training file could not be read as bare numbers.
    percent: bool = False
    unit: str = ""  # Format 1 has only this suffix, which is dropped.
    words: list[str] = []  # Those that often stood for a missing value in training.
    units: Units | None = None  # Format 1 has none: it compares no units, and reads no limits, flags or multipliers.
    blank_is_zero: bool = False  # As where the only number is 1.
    tick: str = ""  # The mark, such as x, that is read as 1 in a column of that and blanks.
    clock: ClockFormat | None = None  # Where the numbers were clock times or durations.

    @property
    def is_plain(self) -> bool:
        """Whether training had bare numbers, so that later cells may be parsed as floats before their text is seen."""
        return replace(self, units=self.units or Units()) == NumberSpec(self.name, units=Units())

    def in_any_unit(self) -> "NumberSpec":
        """The spec that takes numbers as written, even if their unit or currency is not that of training."""
        return replace(self, units=self.units and replace(self.units, may_mix=True))

    def read(self, cells: Cells) -> tuple[Numbers, list[CellProblem]]:
        """The cells as numbers, and cell problems if some are unreadable or were not read exactly."""
        if self.clock == "h:mm" and self.units and not (self.units.may_mix or cells.is_duration):
            refuse_bare_hours(cells)
        if self.clock and arrow.is_text(cells.values):
            return read_durations(self.name, cells, self.clock)
        if self.tick:
            values, problems = read_ticks(cells, self.tick)
            return Numbers(self.name, values), problems
        cells = _without_unit(cells, self.unit)
        is_special = self.percent or (self.decimal == "," and cells.decimal != "," and not cells.is_number)
        is_special |= bool(self.units and self.units.needs_suffix)
        if not is_special and (plain := plain_numbers(cells)) is not None:
            return Numbers(self.name, np.nan_to_num(plain) if self.blank_is_zero else plain), []
        if self.units is None:
            return self.column(cells, NumberMatches.of(cells.distinct.texts), notation=None)
        notation = Notation.of(cells)
        mixed = notation.check(self.units, others="training")
        column, problems = self.column(cells, NumberMatches.of(notation.numerals(self.units)), notation)
        return column, mixed + problems

    def column(
        self, cells: Cells, matches: NumberMatches, notation: Notation | None
    ) -> tuple[Numbers, list[CellProblem]]:
        """As `read`, for cells that are already matched against the patterns of numbers."""
        values = matches.values(matches.decimal(cells, self.decimal, doubts_dots=notation is not None))
        if (unlike := (matches.percent != self.percent) & (np.abs(values) > self.percent)).any():
            others = "the others" if matches.percent.any() and self.percent else "training"
            raise cells.error(unlike, f"{'lacks the' if self.percent else 'has a'} per cent sign, unlike {others}.")
        values = np.select([cells.distinct.among(["true"]), cells.distinct.among(["false"])], [1.0, 0.0], values)
        unreadable = np.isnan(values) & (matches.words | matches.numbers) & ~cells.distinct.among(self.words)
        problems = cells.problems("unreadable", unreadable)
        if notation is not None:
            values, censored = notation.with_limits(values)
            problems += censored
        blank = 0.0 if self.blank_is_zero else np.nan
        values[np.isnan(values) & ~unreadable] = blank
        return Numbers(self.name, cells.distinct.per_row(values, blank)), problems


def _without_unit(cells: Cells, unit: str) -> Cells:
    if not unit or not arrow.is_text(cells.values):
        return cells
    return cells.with_values(arrow.replaced(cells.values, rf"(?i)\s*\Q{unit}\E\s*$", ""))


def infer_numbers(
    cells: Cells, forced: bool, is_given: bool = False
) -> tuple[NumberSpec, Numbers, list[CellProblem]] | None:
    """Read the cells as numbers, or return None if they are not. A few words among them do not make categories.

    With `forced`, they are numbers whatever they look like. With `is_given`, the user said so, and units may mix.
    """
    if (plain := plain_numbers(cells, codes_are_text=not forced)) is not None:
        is_settled = cells.decimal_is_given and cells.decimal == "."  # So a later `1.299` is not in doubt again.
        return (
            NumberSpec(cells.name, decimal="." if is_settled else None, units=Units()),
            Numbers(cells.name, plain),
            [],
        )
    if not forced and (plain_numbers(cells) is not None or not has_any_number(cells)):
        return None
    notation = Notation.of(cells)
    units = notation.infer_units(is_number=is_given)
    matches = NumberMatches.of(notation.numerals(units))
    if not forced and not cells.is_number and not _mostly_numbers(matches, notation):
        return None
    mixed = notation.check(units, others="the others")
    is_common = matches.words & ~notation.has_number & (cells.distinct.counts > 2)
    common = arrow.take(cells.distinct.texts, np.flatnonzero(is_common)[:5])
    spec = NumberSpec(
        cells.name, decimal=matches.decimal(cells, known=None), percent=bool(matches.percent.any()), units=units
    )
    column, problems = spec.column(cells, matches, notation)
    return replace(spec, words=[word.lower() for word in common.to_pylist()]), column, mixed + problems


def _mostly_numbers(matches: NumberMatches, notation: Notation) -> bool:
    texts, _, counts = notation.cells.distinct
    is_padded = arrow.matches(texts, r"^0\d+([.,]\d*)?$").any() and not arrow.matches(texts, r"^-\d+[.,]\d").any()
    if is_padded or (arrow.matches(texts, r"^\d{16,}$").any() and not arrow.matches(matches.bare, r"\d[.,]\d").any()):
        return False
    is_grade = notation.is_marked & (notation.is_marked.any() and not notation.is_varied)
    numbers = matches.numbers & ~is_grade
    words = matches.words | is_grade
    number_rows = int(counts[numbers].sum())
    word_rows = int(counts[words].sum())
    if numbers.sum() >= 20:
        return bool(words.sum() <= 5 or word_rows <= number_rows / 10)
    # Among a few different numbers, a word that keeps coming back is one more category, like "3+".
    allowed = number_rows / (10 if counts[words].max(initial=0) <= 2 else 50)
    return word_rows <= max(1, allowed) and number_rows > 2 * word_rows
