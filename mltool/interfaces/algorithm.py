"""The base of every registry entry: a frozen struct whose fields are its settings (hyperparameters)."""

from collections.abc import Set
from typing import ClassVar

from msgspec import Struct


class Tune(Struct, frozen=True):
    """Annotates a setting with the range that the `tune` option searches: these limits, or all values of a choice.

    A positive range that spans a factor of ten is searched on a log scale.
    """

    low: float = 0
    high: float = 0


class Algorithm(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The settings of a registry entry. Its docstring and field descriptions are its help."""

    tasks: ClassVar[Set[str]]
