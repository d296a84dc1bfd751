from collections.abc import Set
from typing import ClassVar

from msgspec import Struct


class Algorithm(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The settings of a registry entry. Its docstring and field descriptions are its help."""

    tasks: ClassVar[Set[str]]
    example: ClassVar[str]  # A command line, to which `-a NAME` is added.
