"""A saved policy: what to do in each known state."""

from typing import Any

import numpy as np
from msgspec import Struct

from mltool.core.arrays import Codes, Floats, Ints
from mltool.core.errors import DataError, quoted, require_match
from mltool.modelfile.codec import from_plain
from mltool.modelfile.file import ModelFile
from mltool.options.reading import FileShape
from mltool.tables.cells.categories import CategorySpec

KIND = "policy"


def state_ids(codes: Codes) -> Ints:
    """An integer for each state, from codes that have a row for each column. It is -1 where a value is missing."""
    numbers = codes[0].astype(np.int64)
    for column in codes[1:]:
        numbers = np.unique(numbers * (int(column.max(initial=0)) + 2) + column, return_inverse=True)[1]
    return np.where((codes < 0).any(axis=0), -1, numbers)


class States(Struct, frozen=True, forbid_unknown_fields=True):
    """The known states. A state is one category in each of some columns."""

    columns: list[CategorySpec]
    codes: Codes  # A row for each column.

    def __post_init__(self) -> None:
        require_match(self.codes.ndim == 2 and len(self.codes) == len(self.columns) > 0, "states and columns")

    def __len__(self) -> int:
        return int(self.codes.shape[1])

    def find(self, codes: Codes) -> Ints:
        """The index of each of these states, or -1 for an unknown one."""
        numbers = state_ids(np.hstack([self.codes, codes]))
        indices = np.full(numbers.max() + 2, -1)
        indices[numbers[: len(self)]] = np.arange(len(self))
        indices[-1] = -1
        return indices[numbers[len(self) :]]

    def spelled(self, state: int) -> list[str]:
        """A state's category in each column."""
        return [
            column.categories[code] for column, code in zip(self.columns, self.codes[:, state].tolist(), strict=True)
        ]


class PolicyModel(Struct, frozen=True, forbid_unknown_fields=True):
    """The action that a learned policy takes in each state, and the state's value."""

    algorithm: str
    settings: dict[str, Any]
    discount: float
    file: FileShape
    states: States
    actions: list[str]
    choices: Codes  # The action in each state, or -1 where episodes end.
    values: Floats
    evidence: Ints | None  # How often a log tried that action in that state.

    def __post_init__(self) -> None:
        shapes = {part.shape for part in (self.choices, self.values, self.evidence) if part is not None}
        require_match(shapes == {(len(self.states),)} and self.choices.max() < len(self.actions), "states and actions")

    @classmethod
    def load(cls, file: ModelFile) -> "PolicyModel":
        """The policy in a model file."""
        if file.kind != KIND:
            raise DataError(f"{file.path} is a model of the kind {quoted(file.kind)}, not a policy")
        with file.checking():
            model: PolicyModel = from_plain(file.content, cls)
        return model
