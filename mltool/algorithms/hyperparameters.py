"""The values of a learner's settings that `--tune` may try: those it declares, or those the user gives."""

import math
from collections.abc import Mapping
from typing import Any, Literal, get_args, get_origin

from msgspec import Struct
from msgspec.structs import fields

from mltool.algorithms.settings import configured
from mltool.core.errors import UsageError, quoted
from mltool.interfaces.algorithm import Tune
from mltool.interfaces.learner import Learner


class Choices(Struct, frozen=True):
    values: list[Any]

    @property
    def levels(self) -> int:
        return len(self.values)

    def at(self, share: float) -> Any:
        return self.values[min(int(share * self.levels), self.levels - 1)]

    def share_of(self, value: object) -> float:
        return (self.values.index(value) + 0.5) / self.levels if value in self.values else 0.5


class Span(Struct, frozen=True):
    low: float
    high: float
    is_whole: bool
    levels: int = 0

    def _scaled(self, value: float) -> float:
        return math.log(value) if 0 < 10 * self.low <= self.high else value

    def at(self, share: float) -> float:
        """With three digits, which are enough and can be typed."""
        is_log = self._scaled(self.high) != self.high
        value = self.low * (self.high / self.low) ** share if is_log else self.low + share * (self.high - self.low)
        return round(value) if self.is_whole else min(max(float(f"{value:.3g}"), self.low), self.high)

    def share_of(self, value: object) -> float:
        if not isinstance(value, int | float):
            return 0.5
        low, inside, high = map(self._scaled, (self.low, min(max(value, self.low), self.high), self.high))
        return (inside - low) / (high - low)


Range = Choices | Span


def _span(low: float, high: float, is_whole: bool) -> Range:
    if is_whole and high - low < 16:
        return Choices(list(range(int(low), int(high) + 1)))
    return Span(float(low), float(high), is_whole)


def _parts(annotation: Any) -> list[Any]:
    """Everything nested in a setting's type."""
    return [annotation, *(part for inner in get_args(annotation) for part in _parts(inner))]


def declared_ranges(kind: type[Learner]) -> dict[str, Range]:
    ranges: dict[str, Range] = {}
    for field in fields(kind):
        parts = _parts(field.type)
        if tune := next((part for part in parts if isinstance(part, Tune)), None):
            words = [word for part in parts if get_origin(part) is Literal for word in get_args(part)]
            is_choice = tune.low == tune.high
            ranges[field.name] = (
                Choices(words or [False, True]) if is_choice else _span(tune.low, tune.high, int in parts)
            )
    return ranges


def given_ranges(kind: type[Learner], algorithm: str, given: Mapping[str, str]) -> dict[str, Range]:
    """From `--tune-over NAME=a,b,c` and `NAME=LOW:HIGH`."""
    ranges: dict[str, Range] = {}
    for typed_name, text in given.items():
        name, is_span = typed_name.replace("-", "_"), ":" in text and "," not in text
        pieces = text.split(":" if is_span else ",")
        values = [getattr(configured(kind, algorithm, {name: piece}), name) for piece in pieces]
        if not is_span:
            ranges[name] = Choices([value for index, value in enumerate(values) if value not in values[:index]])
        elif len(values) == 2 and all(type(value) in (int, float) for value in values) and values[0] < values[1]:
            ranges[name] = _span(values[0], values[1], isinstance(values[0], int))
        else:
            raise UsageError(f"--tune-over takes {name}=LOW:HIGH with two rising numbers, not {quoted(text)}")
    return ranges
