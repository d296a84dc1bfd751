"""The `var` option: the decision variables, their domains, and how a point's genes decode to their values.

The tags and field names of the structs here are part of a checkpoint's checksum.
"""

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
from mltool.core.text import folded, matching_name
from mltool.core.vector_expressions import CONSTANTS
from mltool.interfaces.search_space import SearchSpace, joined_spaces

MAX_GENES = 20_000
_EXAMPLES = "x=0:1, x=1e-5:1:log, n=1:64:int, mode=a,b, on=bit, 'v[30]=0:1' or 'p[8]=permutation'"
_DECLARATION = re.compile(r"\s*([^=]*?)\s*(?:\[\s*(\d{1,9})\s*\])?\s*=\s*(.*?)\s*", re.DOTALL)
_MISTYPED_RANGE = re.compile(r"-?[\d.,]+:-?[\d.,]+(:\w+)*|-?[\d.]+(-|\.\.)-?[\d.]+")
_PERMUTATION = ("permutation", "perm")


def _finite_number(text: str) -> float | None:
    with suppress(ValueError):
        return number if math.isfinite(number := float(text)) and "_" not in text else None
    return None


class NumericRange(Struct, frozen=True, tag="Range"):
    """A domain of real numbers, or of integers if `whole`, on a linear or a log scale."""

    low: float
    high: float
    whole: bool = False
    log: bool = False

    def space(self, length: int) -> SearchSpace:
        """Return the search space of `length` such values."""
        cardinality = int(self.high - self.low) + 1 if self.whole and not self.log else 0
        return SearchSpace(np.full(length, cardinality), np.zeros(length, bool))

    def numbers(self, decoded: Floats) -> Floats:
        """Return the values that decoded genes stand for."""
        if self.log:
            values = self.low * np.exp(decoded * (math.log(self.high + self.whole) - math.log(self.low)))
            return np.where(decoded < 1, np.minimum(np.floor(values) if self.whole else values, self.high), self.high)
        if self.whole:
            return self.low + decoded
        return np.minimum(self.low + decoded * (self.high - self.low), self.high)

    def as_texts(self, decoded: Floats) -> list[str]:
        """Return the values that decoded genes stand for, as text."""
        return self.formatted(self.numbers(decoded))

    def formatted(self, numbers: Floats) -> list[str]:
        """Format values with every digit, and with no exponent, which not every program reads."""
        return [np.format_float_positional(x + 0.0, trim="-" if self.whole else "0") for x in numbers]

    def as_range(self) -> "NumericRange | None":
        """Return the range that has the same values."""
        return self

    def plain(self, text: str) -> float | str:
        """Return a formatted value as JSON has it."""
        return int(text) if self.whole else float(text)


class Choices(Struct, frozen=True, dict=True, tag="Options"):
    """A domain of listed values: a categorical variable, or a permutation of them all."""

    texts: list[str]
    shuffled: bool = False  # The variable is a permutation of all of them.

    @cached_property
    def _numbers(self) -> Floats:
        return np.array(list(map(_finite_number, self.texts)), float)

    @cached_property
    def is_numeric(self) -> bool:
        """Whether every choice is a number."""
        return not np.isnan(self._numbers).any()

    @cached_property
    def _numbers_keep_spelling(self) -> bool:
        """Whether every choice is a number that would be written back as it was typed, unlike 007 or 3.10."""
        return self.is_numeric and not any(re.search(r"^[-+]?0\d|\.\d+0$|\d{16}", text) for text in self.texts)

    def space(self, length: int) -> SearchSpace:
        """Return the search space of `length` such values. Three or more numbers count as ordered."""
        if self.shuffled:
            return SearchSpace.of_permutation(length)
        return SearchSpace(
            np.full(length, len(self.texts)), np.full(length, len(self.texts) <= 2 or not self.is_numeric)
        )

    def numbers(self, decoded: Floats) -> Floats:
        """Return the numbers that decoded genes stand for."""
        return self._numbers[decoded.astype(np.int64)]

    def as_texts(self, decoded: Floats) -> list[str]:
        """Return the choices that decoded genes stand for, as they were typed."""
        return [self.texts[int(index)] for index in decoded]

    def formatted(self, numbers: Floats) -> list[str]:
        """Return the choices that are these numbers, as they were typed."""
        return self.as_texts((numbers[:, None] == self._numbers).argmax(axis=1))

    def as_range(self) -> NumericRange | None:
        """Return the range that has the same values, if the choices are consecutive integers, as 0 and 1 are."""
        numbers = np.sort(self._numbers)
        is_range = not self.shuffled and numbers[0] % 1 == 0 and (np.diff(numbers) == 1).all()
        return NumericRange(numbers[0], numbers[-1], whole=True) if is_range else None

    def plain(self, text: str) -> float | str:
        """Return a choice as JSON has it."""
        if not self._numbers_keep_spelling:
            return text
        return int(text) if text.lstrip("+-").isdecimal() else float(text)


class Variable(Struct, frozen=True):
    """A decision variable: a scalar, or a vector whose elements share a domain."""

    name: str
    domain: NumericRange | Choices
    length: int | None = None  # Of a vector.

    @property
    def is_real(self) -> bool:
        """Whether it varies continuously."""
        return isinstance(self.domain, NumericRange) and not self.domain.whole

    @property
    def is_fixed(self) -> bool:
        """Whether it has only one value."""
        domain = self.domain
        return len(domain.texts) == 1 if isinstance(domain, Choices) else domain.low == domain.high

    def values(self, decoded: Floats, operand_type: OperandType) -> Array:
        """Return its values for use in a formula, as numbers or as text."""
        domain = self.domain
        if operand_type == "text" and isinstance(domain, Choices):
            return np.array(list(map(folded, domain.texts)), object)[decoded.astype(np.int64)]
        if operand_type != "number":
            raise UsageError(f"{quoted(self.name)} is a number, so compare it with one that has no quotes")
        if isinstance(domain, Choices) and not domain.is_numeric:
            raise UsageError(f"{quoted(self.name)} is a choice. Compare it, as in {self.name} == '{domain.texts[0]}'")
        return domain.numbers(decoded)


def parse_variable(text: str) -> Variable:
    """Parse one declaration, such as `x=0:1` or `mode=a,b`."""
    try:
        if not (match := _DECLARATION.fullmatch(text)) or not match[1] or not match[3]:
            raise ValueError(f"write it as {_EXAMPLES}")
        length = None if match[2] is None else int(match[2])
        if length is not None and not 1 <= length <= MAX_GENES:
            raise ValueError(f"a vector has from 1 to {MAX_GENES:,} elements")
        domain = _parse_domain(match[3], length)
    except ValueError as error:
        raise UsageError(f"{option('var')} {quoted(text)}: {error}") from None
    if isinstance(domain, Choices) and domain.shuffled:
        length = len(domain.texts)
    return Variable(match[1].strip("`"), domain, length)


def _parse_domain(text: str, length: int | None) -> NumericRange | Choices:
    parts = [part.strip() for part in text.lower().split(":")]
    if parts in (["bit"], ["bits"], ["bool"]):
        return Choices(["0", "1"])
    if parts[-1] in _PERMUTATION:
        items = _parse_choices(text.rpartition(":")[0]) if len(parts) > 1 else list(map(str, range(length or 0)))
        if len(items) < 2 or length not in (None, len(items)):
            raise ValueError("write a permutation as 'p[8]=permutation' or order=a,b,c:permutation")
        return Choices(items, shuffled=True)
    if ":" in text and "," not in text:
        return _parse_range(parts)
    if _MISTYPED_RANGE.fullmatch(text):
        raise ValueError("write a range as LOW:HIGH, with decimal points")
    return Choices(_parse_choices(text))


def _parse_choices(text: str) -> list[str]:
    choices = [choice.strip() for choice in text.split(",")]
    if not all(choices) or len(set(choices)) < len(choices):
        raise ValueError("a choice is empty or repeated")
    return choices


def _parse_range(parts: list[str]) -> NumericRange:
    low = _finite_number(parts[0])
    high = _finite_number(parts[1])
    modifiers = set(parts[2:])
    if low is None or high is None or modifiers - {"int", "integer", "log", "real", "float"}:
        raise ValueError("write a range as LOW:HIGH, both finite, with :int, :log or both after it if need be")
    whole = bool(modifiers & {"int", "integer"})
    if not -1e300 < low <= high < 1e300:
        raise ValueError("the lower bound comes first, and both stay within 1e300")
    if "log" in modifiers and low <= 0:
        raise ValueError("a log scale must start above zero")
    if whole and (low % 1 or high % 1 or max(-low, high) > 1e15):
        raise ValueError("an integer's bounds must be whole numbers within 1e15")
    return NumericRange(low, high, whole=whole, log="log" in modifiers)


class Variables:
    """All the decision variables, side by side in one search space."""

    def __init__(self, variables: Sequence[Variable]) -> None:
        self.by_name = {variable.name: variable for variable in variables}
        if not variables:
            raise UsageError(f"say what may vary with {option('var')}, as in {_EXAMPLES}")
        if len(self.by_name) < len(variables):
            raise UsageError(f"two variables in {option('var')} have the same name")
        ends = np.cumsum([variable.length or 1 for variable in variables]).tolist()
        if ends[-1] > MAX_GENES:
            raise UsageError(f"{ends[-1]:,} variables are past the limit of {MAX_GENES:,}")
        self.genes = dict(zip(self.by_name, map(slice, [0, *ends], ends), strict=False))
        self.space = joined_spaces([variable.domain.space(variable.length or 1) for variable in variables])

    @property
    def choices(self) -> dict[str, list[str]]:
        """The listed values of each variable that has them."""
        return {
            name: variable.domain.texts
            for name, variable in self.by_name.items()
            if isinstance(variable.domain, Choices)
        }

    def named(self, name: str) -> Variable | None:
        """Return the variable that a name in a formula stands for, if it is not a constant."""
        if name in CONSTANTS and name not in self.by_name:
            return None
        return self.by_name.get(matching_name(name, self.by_name) or name)

    def each_gene(self, values: Sequence[Any]) -> Array:
        """Repeat a value of each variable for each of its genes."""
        return np.repeat(values, [variable.length or 1 for variable in self.by_name.values()])

    def decode(self, points: Floats) -> dict[str, Floats]:
        """Return each variable's decoded genes, with a row for each point."""
        decoded = self.space.decode(points)
        return {name: decoded[:, genes] for name, genes in self.genes.items()}

    def as_texts(self, point: Floats) -> dict[str, list[str]]:
        """Return each variable's values at one point, as a command gets them."""
        return {name: self.by_name[name].domain.as_texts(part[0]) for name, part in self.decode(point[None]).items()}

    def plain(self, texts: dict[str, list[str]]) -> dict[str, Any]:
        """Turn the result of `as_texts` into JSON values: a list for a vector, and otherwise one value."""
        lists = {name: list(map(self.by_name[name].domain.plain, own_texts)) for name, own_texts in texts.items()}
        return {name: values if self.by_name[name].length else values[0] for name, values in lists.items()}
