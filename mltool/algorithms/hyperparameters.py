"""Hyperparameter ranges for tuning: those that a learner declares, or those that the user gives.

The search works on positions from 0 to 1, which a range maps to values and back.
"""

import math
from collections.abc import Mapping
from typing import Any, Literal, get_args, get_origin

from msgspec import Struct
from msgspec.structs import fields

from mltool.algorithms.settings import configured
from mltool.core.errors import UsageError, quoted
from mltool.core.option_names import option
from mltool.interfaces.algorithm import Tune
from mltool.interfaces.learner import Learner


class DiscreteRange(Struct, frozen=True):
    """A hyperparameter's range as a list of values."""

    values: list[Any]

    @property
    def cardinality(self) -> int:
        """The number of distinct values."""
        return len(self.values)

    def at(self, position: float) -> Any:
        """Return the value at a position from 0 to 1."""
        return self.values[min(int(position * self.cardinality), self.cardinality - 1)]

    def position_of(self, value: object) -> float:
        """Return the position of a value, or the middle if it is not in the range."""
        return (self.values.index(value) + 0.5) / self.cardinality if value in self.values else 0.5


class IntervalRange(Struct, frozen=True):
    """A hyperparameter's range as an interval, on a log scale if it is positive and spans a factor of ten."""

    low: float
    high: float
    is_integer: bool
    cardinality: int = 0  # To the search, 0 distinct values means continuous.

    def _scaled(self, value: float) -> float:
        return math.log(value) if 0 < 10 * self.low <= self.high else value

    def at(self, position: float) -> float:
        """Return the value at a position from 0 to 1, to three digits, which are enough and can be typed."""
        is_log = self._scaled(self.high) != self.high
        value = (
            self.low * (self.high / self.low) ** position if is_log else self.low + position * (self.high - self.low)
        )
        return round(value) if self.is_integer else min(max(float(f"{value:.3g}"), self.low), self.high)

    def position_of(self, value: object) -> float:
        """Return the position of a value, or the middle if it is not a number."""
        if not isinstance(value, int | float):
            return 0.5
        low, inside, high = map(self._scaled, (self.low, min(max(value, self.low), self.high), self.high))
        return (inside - low) / (high - low)


HyperparameterRange = DiscreteRange | IntervalRange


def _range_between(low: float, high: float, *, is_integer: bool) -> HyperparameterRange:
    if is_integer and high - low < 16:
        return DiscreteRange(list(range(int(low), int(high) + 1)))
    return IntervalRange(float(low), float(high), is_integer)


def _nested_types(annotation: Any) -> list[Any]:
    """Return a type annotation and everything nested in it."""
    return [annotation, *(part for inner in get_args(annotation) for part in _nested_types(inner))]


def declared_ranges(kind: type[Learner]) -> dict[str, HyperparameterRange]:
    """Return the range of each setting that is annotated with `Tune`."""
    ranges: dict[str, HyperparameterRange] = {}
    for field in fields(kind):
        parts = _nested_types(field.type)
        if tune := next((part for part in parts if isinstance(part, Tune)), None):
            literals = [literal for part in parts if get_origin(part) is Literal for literal in get_args(part)]
            is_choice = tune.low == tune.high
            ranges[field.name] = (
                DiscreteRange(literals or [False, True])
                if is_choice
                else _range_between(tune.low, tune.high, is_integer=int in parts)
            )
    return ranges


def given_ranges(kind: type[Learner], algorithm: str, given: Mapping[str, str]) -> dict[str, HyperparameterRange]:
    """Parse the `tune_over` option, which maps a setting's name to `a,b,c` or to `LOW:HIGH`."""
    ranges: dict[str, HyperparameterRange] = {}
    for typed_name, text in given.items():
        name = typed_name.replace("-", "_")
        is_interval = ":" in text and "," not in text
        pieces = text.split(":" if is_interval else ",")
        values = [getattr(configured(kind, algorithm, {name: piece}), name) for piece in pieces]
        if not is_interval:
            ranges[name] = DiscreteRange([value for index, value in enumerate(values) if value not in values[:index]])
        elif len(values) == 2 and all(type(value) in (int, float) for value in values) and values[0] < values[1]:
            ranges[name] = _range_between(values[0], values[1], is_integer=isinstance(values[0], int))
        else:
            raise UsageError(f"{option('tune_over')} takes {name}=LOW:HIGH with two rising numbers, not {quoted(text)}")
    return ranges
