"""`--var`: what may vary, and what a point's genes stand for."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
from msgspec import Struct

from mltool.core.arrays import Array, Floats
from mltool.core.errors import UsageError, quoted
from mltool.core.expressions import OperandType
from mltool.core.option_names import option
from mltool.core.text import folded
from mltool.interfaces.search_space import SearchSpace, joined_spaces

MAX_GENES = 20_000
_FORMS = "x=0:1, x=1e-5:1:log, n=1:64:int, mode=a,b, on=bit, 'v[30]=0:1' or 'p[8]=permutation'"
_DECLARATION = re.compile(r"\s*([^=]*?)\s*(?:\[\s*(\d{1,9})\s*\])?\s*=\s*(.*?)\s*", re.DOTALL)
_MISTYPED_RANGE = re.compile(r"-?[\d.,]+:-?[\d.,]+(:\w+)*|-?[\d.]+(-|\.\.)-?[\d.]+")
_PERMUTATION = ("permutation", "perm")


def _number(text: str) -> float | None:
    with suppress(ValueError):
        return number if math.isfinite(number := float(text)) and "_" not in text else None
    return None


class Range(Struct, frozen=True, tag=True):
    low: float
    high: float
    whole: bool = False
    log: bool = False

    def space(self, length: int) -> SearchSpace:
        levels = int(self.high - self.low) + 1 if self.whole and not self.log else 0
        return SearchSpace(np.full(length, levels), np.zeros(length, bool))

    def numbers(self, decoded: Floats) -> Floats:
        if not self.log:
            return (
                self.low + decoded if self.whole else np.minimum(self.low + decoded * (self.high - self.low), self.high)
            )
        values = self.low * np.exp(decoded * (math.log(self.high + self.whole) - math.log(self.low)))
        return np.where(decoded < 1, np.minimum(np.floor(values) if self.whole else values, self.high), self.high)

    def words(self, decoded: Floats) -> list[str]:
        """With every digit, and no exponent, which not every program reads."""
        return [np.format_float_positional(x + 0.0, trim="-" if self.whole else "0") for x in self.numbers(decoded)]

    def plain(self, word: str) -> float | str:
        return int(word) if self.whole else float(word)


class Choices(Struct, frozen=True, dict=True, tag="Options"):
    texts: list[str]
    shuffled: bool = False  # The variable is an order of all of them.

    @cached_property
    def _numbers(self) -> Floats:
        return np.array(list(map(_number, self.texts)), float)

    @cached_property
    def is_numeric(self) -> bool:
        return not np.isnan(self._numbers).any()

    @cached_property
    def _survive_as_numbers(self) -> bool:
        """Unlike 007 or 3.10."""
        return self.is_numeric and not any(re.search(r"^[-+]?0\d|\.\d+0$|\d{16}", text) for text in self.texts)

    def space(self, length: int) -> SearchSpace:
        if self.shuffled:
            return SearchSpace.of_permutation(length)
        return SearchSpace(
            np.full(length, len(self.texts)), np.full(length, len(self.texts) <= 2 or not self.is_numeric)
        )

    def numbers(self, decoded: Floats) -> Floats:
        return self._numbers[decoded.astype(np.int64)]

    def words(self, decoded: Floats) -> list[str]:
        return [self.texts[int(level)] for level in decoded]

    def plain(self, word: str) -> float | str:
        if not self._survive_as_numbers:
            return word
        return int(word) if word.lstrip("+-").isdecimal() else float(word)


class Variable(Struct, frozen=True):
    name: str
    domain: Range | Choices
    length: int | None = None  # Of a vector.

    def values(self, decoded: Floats, form: OperandType) -> Array:
        domain = self.domain
        if form == "text" and isinstance(domain, Choices):
            return np.array(list(map(folded, domain.texts)), object)[decoded.astype(np.int64)]
        if form != "number":
            raise UsageError(f"{quoted(self.name)} is a number, so compare it with one that has no quotes")
        if isinstance(domain, Choices) and not domain.is_numeric:
            raise UsageError(f"{quoted(self.name)} is a choice. Compare it, as in {self.name} == '{domain.texts[0]}'")
        return domain.numbers(decoded)


def parse_variable(text: str) -> Variable:
    try:
        if not (match := _DECLARATION.fullmatch(text)) or not match[1] or not match[3]:
            raise ValueError(f"write it as {_FORMS}")
        length = None if match[2] is None else int(match[2])
        if length is not None and not 1 <= length <= MAX_GENES:
            raise ValueError(f"a vector has from 1 to {MAX_GENES:,} elements")
        domain = _domain(match[3], length)
    except ValueError as error:
        raise UsageError(f"{option('var')} {quoted(text)}: {error}") from None
    if isinstance(domain, Choices) and domain.shuffled:
        length = len(domain.texts)
    return Variable(match[1].strip("`"), domain, length)


def _domain(text: str, length: int | None) -> Range | Choices:
    parts = [part.strip() for part in text.lower().split(":")]
    if parts in (["bit"], ["bits"], ["bool"]):
        return Choices(["0", "1"])
    if parts[-1] in _PERMUTATION:
        items = _options(text.rpartition(":")[0]) if len(parts) > 1 else list(map(str, range(length or 0)))
        if len(items) < 2 or length not in (None, len(items)):
            raise ValueError("write a permutation as 'p[8]=permutation' or order=a,b,c:permutation")
        return Choices(items, shuffled=True)
    if ":" in text and "," not in text:
        return _range(parts)
    if _MISTYPED_RANGE.fullmatch(text):
        raise ValueError("write a range as LOW:HIGH, with decimal points")
    return Choices(_options(text))


def _options(text: str) -> list[str]:
    options = [option.strip() for option in text.split(",")]
    if not all(options) or len(set(options)) < len(options):
        raise ValueError("a choice is empty or repeated")
    return options


def _range(parts: list[str]) -> Range:
    low, high, flags = _number(parts[0]), _number(parts[1]), set(parts[2:])
    if low is None or high is None or flags - {"int", "integer", "log", "real", "float"}:
        raise ValueError("write a range as LOW:HIGH, with :int, :log or both after it if need be")
    whole = bool(flags & {"int", "integer"})
    if not -1e300 < low <= high < 1e300:
        raise ValueError("the lower bound comes first, and both stay within 1e300")
    if "log" in flags and low <= 0:
        raise ValueError("a log scale must start above zero")
    if whole and (low % 1 or high % 1 or max(-low, high) > 1e15):
        raise ValueError("an integer's bounds must be whole numbers within 1e15")
    return Range(low, high, whole, "log" in flags)


class Variables:
    """Several variables, side by side in one space."""

    def __init__(self, variables: Sequence[Variable]) -> None:
        self.by_name = {variable.name: variable for variable in variables}
        if not variables:
            raise UsageError(f"say what may vary with {option('var')}, as in {_FORMS}")
        if len(self.by_name) < len(variables):
            raise UsageError(f"two {option('var')} have the same name")
        ends = np.cumsum([variable.length or 1 for variable in variables]).tolist()
        if ends[-1] > MAX_GENES:
            raise UsageError(f"{ends[-1]:,} variables are past the limit of {MAX_GENES:,}")
        self._genes = dict(zip(self.by_name, map(slice, [0, *ends], ends), strict=False))
        self.space = joined_spaces([variable.domain.space(variable.length or 1) for variable in variables])

    @property
    def choices(self) -> dict[str, list[str]]:
        return {name: one.domain.texts for name, one in self.by_name.items() if isinstance(one.domain, Choices)}

    def decode(self, points: Floats) -> dict[str, Floats]:
        decoded = self.space.decode(points)
        return {name: decoded[:, genes] for name, genes in self._genes.items()}

    def words(self, point: Floats) -> dict[str, list[str]]:
        return {name: self.by_name[name].domain.words(part[0]) for name, part in self.decode(point[None]).items()}

    def plain(self, words: dict[str, list[str]]) -> dict[str, Any]:
        """As JSON has them."""
        lists = {name: list(map(self.by_name[name].domain.plain, found)) for name, found in words.items()}
        return {name: values if self.by_name[name].length else values[0] for name, values in lists.items()}
