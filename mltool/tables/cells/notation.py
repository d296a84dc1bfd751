"""What people write around a number: a currency, a unit or a multiplier, a limit such as `<`, a footnote flag."""

import re
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from msgspec import Struct
from msgspec.structs import replace

from mltool.core.arrays import Array, Floats, Mask
from mltool.core.errors import quoted
from mltool.core.option_names import option
from mltool.tables import arrow
from mltool.tables.arrow import Values
from mltool.tables.cells.cells import CellProblem, Cells

CURRENCY = r"(?:US|R|A|C)?\$|[€£¥₹₩₽₺₪¢]|USD|EUR|GBP|CHF"
GROUP_SEPARATORS = " '\u2019\xa0\u202f"
FEW_VALUES = 10  # So few different numbers, such as "36 months" and "60 months", do as well as categories.
MAX_STRAY_SUFFIXES = 0.05  # As a fraction of a column's numbers.

_MORE_CURRENCIES = r"(?:CA|AU|NZ|HK|MX|S)\$|JPY|CNY|INR|KRW|CAD|AUD|NZD|HKD|SGD|MXN|BRL|SEK|NOK|DKK|PLN|CZK|ZAR"
_CURRENCY_SIGNS = {
    "USD": "$", "US$": "$", "EUR": "€", "GBP": "£", "JPY": "¥", "INR": "₹", "KRW": "₩", "BRL": "R$",
    "CAD": "C$", "CA$": "C$", "AUD": "A$", "AU$": "A$",
}  # fmt: skip
_EXPONENTS = {
    "k": "e3", "thousand": "e3", "m": "e6", "mn": "e6", "million": "e6",
    "b": "e9", "bn": "e9", "billion": "e9", "t": "e12", "tn": "e12", "trillion": "e12",
}  # fmt: skip
# Two of these show that whole numbers are measurements, unlike the seats `12A` and `14C`, or `5 Jan` and `9 Feb`.
_COMMON_UNITS = (
    "mg", "g", "kg", "oz", "lb", "mm", "cm", "m", "km", "in", "ft", "mi", "mile", "ml", "l", "kb", "mb", "gb", "tb",
    "ms", "s", "sec", "min", "h", "hour", "day", "week", "month", "year", "°c", "°f", "mph", "km/h", "kw", "hp",
)  # fmt: skip
_MILLI_UNITS = ("mW", "mWh", "mJ", "mPa")  # Only their case tells these from `MW` and the like.
_SIGN = "[-+\u2212(]?"
_LETTER = "[A-Za-z°²³µ\xc0-\u1fff\u3040-\ud7ff]"  # All of Unicode's would take milliseconds to compile.
_BLANK = "[ \xa0\u202f]"
_FLAG = r"(?:\[[\w, ]{1,8}\]|\([A-Za-z]{1,2}\)|[*†‡]+)"
_FLAG_LETTERS = "[bcdeprsu]{1,3}"  # As statistical offices mark a figure: e for estimated, p for provisional.
_PARTS = (
    rf"^(?:(?P<bound>[<>≤≥])=?)?{_BLANK}*(?P<sign>{_SIGN})(?P<before>{CURRENCY}|{_MORE_CURRENCIES})?{_BLANK}*"
    rf"(?P<digits>{_SIGN}[.,]?\d(?:[\d.,{GROUP_SEPARATORS}]*[\d.,])?(?:[eE][-+]?\d+)?)"
    rf"(?P<blank>{_BLANK}*)(?P<suffix>{_LETTER}+?(?:/\d*{_LETTER}+?)?)??{_BLANK}*"
    rf"(?P<after>{CURRENCY}|{_MORE_CURRENCIES})?(?P<end>%?[-)]?)(?P<flags>(?:{_BLANK}*{_FLAG})*)$"
)
# A quick test for a sample of cells, which nearly all of `_PARTS` pass, and dates and identifiers fail.
_ROUGHLY_PARTS = (
    rf"\W{{0,4}}(?:{CURRENCY}|{_MORE_CURRENCIES})?\W{{0,3}}\d[\d.,{GROUP_SEPARATORS}]*+(?:[eE][-+]?\d+)?"
    r"(?:\D{0,20}|\D{0,6}[/\[]\d+[^\d/]{1,3})"
)


class Units(Struct, frozen=True, omit_defaults=True):
    """What a column's numbers are measured in."""

    suffix: str = ""  # Such as the kg after every number, in lower case and in the singular.
    currency: str = ""
    multipliers: bool = False  # Whether K, M and B stand for thousands, millions and billions.
    may_mix: bool = False  # Whether the user asked for the numbers as written, whatever their units.

    @property
    def needs_suffix(self) -> bool:
        """Whether a bare number is in doubt: beside `12K`, which may be kelvin or thousands, what is `950`?"""
        return self.suffix in _EXPONENTS


def are_alike(parts: list[Units]) -> bool:
    """Whether parts of a column, each read in its own units, have numbers that can be compared."""
    suffixes = {units.suffix for units in parts}
    if not any(units.needs_suffix for units in parts):
        suffixes -= {""}
    return len(suffixes) <= 1 and len({units.currency for units in parts} - {""}) <= 1


class Notation(NamedTuple):
    """The parts of each distinct value of a column. They are empty where the value has no number."""

    cells: Cells
    texts: Values
    has_number: Mask
    start: Values  # The sign and the digits.
    end: Values  # A per cent sign, or the end of a negative number.
    bound: Array  # One of <, ≤, > and ≥.
    currency: Array
    suffix: Array  # A unit, a multiplier or a flag, in lower case and in the singular.
    is_attached: Mask  # Whether the suffix follows with no blank.
    has_flag: Mask
    has_flag_letters: Mask  # Whether the suffix could be a flag.
    is_flag: Mask  # A flag in place of a number, as for one that is confidential.

    @classmethod
    def of(cls, cells: Cells) -> "Notation":
        """Split a column's distinct values."""
        texts = arrow.cast(in_ascii_digits(cells.distinct.texts), pa.string())
        parts = _parts(texts)
        is_attached = arrow.lengths(parts["blank"]) == 0
        return cls(
            cells=cells,
            texts=texts,
            has_number=arrow.to_mask(arrow.call("is_valid", parts["digits"])),
            start=arrow.joined([parts["sign"], parts["digits"]], ""),
            end=parts["end"],
            bound=_labels(parts["bound"], str),
            currency=_labels(
                arrow.joined([parts["before"], parts["after"]], ""), lambda sign: _CURRENCY_SIGNS.get(sign, sign)
            ),
            suffix=_labels(parts["suffix"], _singular),
            is_attached=is_attached,
            has_flag=arrow.lengths(parts["flags"]) > 0,
            has_flag_letters=arrow.matches(parts["suffix"], f"^{_FLAG_LETTERS}$") & ~is_attached,
            is_flag=arrow.matches(texts, f"^(?:(?:[:.]* ?{_FLAG})+|: {_FLAG_LETTERS})$"),
        )

    @property
    def is_varied(self) -> bool:
        """Whether the numbers have fractions or are many, as measurements do, unlike the grades 1, 2, 2* and >3."""
        is_exact = self.has_number & (self.bound == "")
        return bool(is_exact.sum() > FEW_VALUES or (is_exact & self._has_fraction).any())

    @property
    def is_marked(self) -> Mask:
        """Which values have a limit or a flag."""
        return np.asarray((self.bound != "") | self.has_flag | self.has_flag_letters | self.is_flag)

    @property
    def _has_fraction(self) -> Mask:
        return arrow.matches(self.start, r"[.,]\d")

    @property
    def _has_multiplier(self) -> Mask:
        return np.isin(self.suffix, list(_EXPONENTS))

    @property
    def _is_bare(self) -> Mask:
        """Which values are numbers with no suffix, apart from zero, which needs none."""
        return np.asarray((self.suffix == "") & arrow.matches(self.start, "[1-9]"))

    def _rows(self, values: Mask) -> int:
        return int(self.cells.distinct.counts[values].sum())

    def _rows_by_label(self, labels: Array) -> Counter[str]:
        return Counter({label: self._rows(labels == label) for label in sorted(set(labels[labels != ""].tolist()))})

    def infer_units(self, is_number: bool) -> Units:
        """The commonest unit and currency. `is_number` is whether the user says that the column is numbers."""
        currency = next((sign for sign, _ in self._rows_by_label(self.currency).most_common(1)), "")
        multipliers = self._proves_multipliers()
        suffix = "" if multipliers else self._usual_suffix(is_number)
        units = Units(suffix=suffix, currency=currency, multipliers=multipliers or bool(currency and not suffix))
        return replace(units, may_mix=is_number and bool(self._unlike(units).any()))

    def _proves_multipliers(self) -> bool:
        """Whether K, M and B are multipliers: beside a currency, each other, or smaller numbers that have none."""
        has_multiplier = self._has_multiplier & ~self.has_flag_letters
        if self._rows(has_multiplier) <= self._rows((self.suffix != "") & ~has_multiplier & ~self.has_flag_letters):
            return False
        exponents = {_EXPONENTS[suffix] for suffix in set(self.suffix[has_multiplier].tolist())}
        if (self.currency != "").any():
            return True
        has_fraction = self._has_fraction
        has_hundreds = arrow.matches(self.start, r"^\D?(\d{3}|\d+\D\d{3})")
        if len(exponents) > 1:
            # The seats `12B` and `14K` skip a step, as do the sizes `9M` and `2T`. `800m` and `5k` are races.
            steps = [int(exponent[1:]) // 3 for exponent in exponents]
            are_metres = arrow.matches(self.texts, r"\d{3} ?m$")
            are_races = (are_metres | ((self.suffix == "k") & ~has_hundreds))[has_multiplier].all()
            return bool((max(steps) - min(steps) < len(steps) or has_fraction.any()) and not are_races)
        # `12B` beside `12` is more often a flat, `7.5M` beside `8` a shoe size, and `1.5m` a length.
        is_thousands = self.suffix == "k"
        is_abbreviated = is_thousands & has_fraction
        if has_hundreds[self._is_bare].any():
            is_abbreviated = is_thousands | (has_fraction & arrow.matches(self.texts, "[MB]"))
        return bool(self._is_bare.any() and (has_multiplier & is_abbreviated & self.is_attached).any())

    def _usual_suffix(self, is_number: bool) -> str:
        """The commonest suffix, if nearly every number has one and they are units."""
        has_suffix = self.suffix != ""
        rows = self._rows(has_suffix)
        if has_suffix.sum() <= (0 if is_number else FEW_VALUES) or rows <= 9 * self._rows(self._is_bare):
            return ""
        if len(set(self.suffix.tolist())) > FEW_VALUES:
            return ""
        suffixes = self._rows_by_label(self.suffix)
        [(usual, usual_rows)] = suffixes.most_common(1)
        are_units = len(suffixes.keys() & _COMMON_UNITS) > 1 or self._has_fraction.any()
        return usual if are_units or usual_rows >= 0.98 * rows else ""

    def _are_multiplied(self, units: Units) -> Mask:
        return self._has_multiplier & (units.multipliers or (not units.suffix and self._proves_multipliers()))

    def _unlike(self, units: Units) -> Mask:
        """Which values are in another unit or currency."""
        currency = units.currency or next(iter(self.currency[self.currency != ""]), "")
        unlike: Mask = (self.currency != "") & (self.currency != currency)
        if units.suffix:
            is_other = (self.suffix != "") & (self.suffix != units.suffix)
            # A rare suffix that is not known to be a unit makes a bad cell, as a stray word does.
            is_rare = self._rows(is_other) <= MAX_STRAY_SUFFIXES * self._rows(self.has_number)
            unlike |= is_other & (np.isin(self.suffix, [*_COMMON_UNITS, *_MILLI_UNITS, *_EXPONENTS]) | (not is_rare))
        elif not units.multipliers and self._has_multiplier.any():
            unlike |= self._has_multiplier & self.is_attached & ~self._are_multiplied(units) & (not self._is_bare.any())
        return unlike | self._is_bare if units.needs_suffix else unlike

    def check(self, units: Units, others: str) -> list[CellProblem]:
        """Stop at a value in another unit or currency, or give a cell problem if units may mix.

        `others` says where `units` came from.
        """
        unlike = self._unlike(units)
        if units.may_mix or not unlike.any():
            return self.cells.problems("unit", unlike)
        usual = f"{units.currency} {units.suffix}".strip()
        cause = f"is not in {quoted(usual)}, unlike {others}" if usual else f"has a unit or currency, unlike {others}"
        as_written = option("types", {self.cells.name: "number"})
        raise self.cells.error(unlike, f"{cause}. Convert it, or use {as_written} to take the numbers as written.")

    def numerals(self, units: Units) -> Values:
        """The values without what is written around their numbers. One with a suffix of no known meaning is kept."""
        are_multiplied = self._are_multiplied(units)
        # As an exponent a multiplier is exact, whereas 4.1 * 1e6 is not 4,100,000.
        codes = np.full(len(self.suffix), -1, np.int32)
        codes[are_multiplied] = (self.suffix[are_multiplied, None] == np.array(list(_EXPONENTS))).argmax(axis=1)
        exponents = arrow.take_or_null(arrow.strings(list(_EXPONENTS.values())), codes)
        is_known = np.isin(self.suffix, ["", units.suffix]) | are_multiplied | units.may_mix
        # One in another unit is a number too, so that `check` stops at it.
        is_known |= self._unlike(units) if units.suffix else self.has_flag_letters
        numerals = arrow.joined([self.start, exponents, self.end], "")
        return arrow.call(
            "if_else", arrow.from_numpy((self.has_number & is_known) | self.is_flag), numerals, self.texts
        )

    def with_limits(self, values: Floats) -> tuple[Floats, list[CellProblem]]:
        """The values with half the limit for each that is below a positive one, as is usual for a detection limit."""
        is_below = np.isin(self.bound, ["<", "≤"]) & (values > 0)
        problems = self.cells.problems("censored", (self.bound != "") & ~np.isnan(values))
        return np.where(is_below, values / 2, values), problems


def _parts(texts: Values) -> dict[str, Values]:
    """The groups of `_PARTS`. Plain prices, the commonest case, are split by trimming, which is much faster."""
    is_price = arrow.matches(texts, r"^[$€£]?\d[\d.,]*$")
    parts = arrow.extracted(arrow.without(texts, is_price), _PARTS)
    trimmed = {"before": arrow.right_trimmed(texts, "0123456789.,"), "digits": arrow.left_trimmed(texts, "$€£")}
    return parts | {
        name: arrow.call("if_else", arrow.from_numpy(is_price), trimmed[name], parts[name]) for name in trimmed
    }


def in_ascii_digits(texts: Values) -> Values:
    """The texts with ordinary digits for full-width ones."""
    is_ascii = bytes(arrow.concatenated_bytes(texts)).isascii()
    return arrow.normalized(texts) if not is_ascii and arrow.matches(texts, "[\uff10-\uff19]").any() else texts


def has_any_number(cells: Cells) -> bool:
    """Whether a sample of the values has a number, with or without something written around it."""
    with_digits = (text for text in cells.distinct.sample() if any(map(str.isdigit, text[:10])))
    candidates = (text for text in with_digits if not re.search("[A-Za-z] [A-Za-z]{4}", text))  # A unit is one word.
    return any(re.fullmatch(_ROUGHLY_PARTS, text) for text in candidates)


def _labels(parts: Values, spelling: Callable[[str], str]) -> Array:
    """The parts as NumPy strings, each in its usual spelling. A null is empty."""
    distinct, codes = arrow.distinct(parts)
    return np.array([*map(spelling, distinct.to_pylist()), ""])[codes]


def _singular(unit: str) -> str:
    if unit in _MILLI_UNITS:
        return unit
    unit = unit.lower()
    return unit.removesuffix("s") if len(unit) > 2 and "/" not in unit else unit
