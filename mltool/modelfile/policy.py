"""A saved policy: what to do in each known state."""

from typing import Any

import numpy as np
from msgspec import Struct

from mltool.core.arrays import Codes, Floats, Ints
from mltool.core.errors import DataError, quoted, require_match
from mltool.modelfile.codec import from_plain, to_plain
from mltool.modelfile.file import ModelFile, write_model
from mltool.options.reading import FileShape
from mltool.tables.cells.categories import CategorySpec
from mltool.tables.output import Output

KIND = "policy"


def numbered(codes: Codes) -> Ints:
    """A number for each state, from its codes, which have a row for each column. With a gap, it is -1."""
    numbers = codes[0].astype(np.int64)
    for column in codes[1:]:
        numbers = np.unique(numbers * (int(column.max(initial=0)) + 2) + column, return_inverse=True)[1]
    return np.where((codes < 0).any(axis=0), -1, numbers)


class States(Struct, frozen=True, forbid_unknown_fields=True):
    """A state is one value in each of some columns."""

    columns: list[CategorySpec]
    codes: Codes  # A row for each column.

    def __post_init__(self) -> None:
        require_match(self.codes.ndim == 2 and len(self.codes) == len(self.columns) > 0, "states and columns")

    def __len__(self) -> int:
        return int(self.codes.shape[1])

    def find(self, codes: Codes) -> Ints:
        """The place of each of these states, or -1."""
        numbers = numbered(np.hstack([self.codes, codes]))
        places = np.full(numbers.max() + 2, -1)
        places[numbers[: len(self)]] = np.arange(len(self))
        places[-1] = -1
        return places[numbers[len(self) :]]

    def spelled(self, state: int) -> list[str]:
        return [
            column.categories[code] for column, code in zip(self.columns, self.codes[:, state].tolist(), strict=True)
        ]


class PolicyModel(Struct, frozen=True, forbid_unknown_fields=True):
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

    def save(self, output: Output) -> None:
        write_model(KIND, to_plain(self), output)

    @classmethod
    def load(cls, file: ModelFile) -> "PolicyModel":
        if file.kind != KIND:
            raise DataError(f"{file.path} is a model of the kind {quoted(file.kind)}, not a policy")
        with file.checking():
            model: PolicyModel = from_plain(file.content, cls)
        return model
