"""Reading symmetric travelling salesman problems in TSPLIB's format (Reinelt, 1991)."""

import re
from typing import NamedTuple

import numpy as np

from mltool.core.arrays import Floats, Ints
from mltool.core.errors import DataError, listed, quoted
from mltool.tables.files import InputFile
from mltool.tables.limits import MAX_MAGNITUDE

MAX_BYTES = 256 << 20
KINDS = ("EUC_2D", "EUC_3D", "CEIL_2D", "ATT", "GEO", "EXPLICIT")
_TRIANGLES = [
    f"{side}{diagonal}_{way}" for way in ("ROW", "COL") for side in ("UPPER", "LOWER") for diagonal in ("", "_DIAG")
]
_KEYWORD = re.compile(r"^[ \t]*([A-Z][A-Z_]+)[ \t]*:?", re.MULTILINE)


class TsplibInstance(NamedTuple):
    """A travelling salesman problem: its cities, and how the distances between them are given."""

    kind: str  # One of KINDS.
    numbers: Ints  # What the file calls each city.
    places: Floats  # Coordinates, or for EXPLICIT the distance matrix.


def is_tsplib(file: InputFile) -> bool:
    """Whether the start of a file has TSPLIB's keywords."""
    if not file.is_text:
        return False
    try:
        with file.open_text("utf-8") as stream:
            return re.search(rb"(?m)^[ \t]*(EDGE_WEIGHT_TYPE[ \t]*:|NODE_COORD_SECTION)", stream.read(8192)) is not None
    except OSError:
        return False  # The table reader says what is wrong with it.


def read_tsplib(file: InputFile) -> TsplibInstance:
    """The problem in a TSPLIB file."""
    with file.open_text("utf-8") as stream:
        data = stream.read(MAX_BYTES + 1)
    try:
        if len(data) > MAX_BYTES:
            raise ValueError(f"it is past the limit of {MAX_BYTES >> 20} MB")
        _, *parts = _KEYWORD.split(data.decode("latin-1").removeprefix("\xef\xbb\xbf"))
        return _instance({key: text.split() for key, text in zip(parts[::2], parts[1::2], strict=True)})
    except ValueError as error:
        raise DataError(f"cannot use the TSPLIB file {file.label}: {error}") from None


def _instance(fields: dict[str, list[str]]) -> TsplibInstance:
    def word(key: str, *allowed: str) -> str:
        if not fields.get(key):
            raise ValueError(f"it has no {key}")
        if allowed and fields[key][0] not in allowed:
            raise ValueError(f"its {key} is {quoted(fields[key][0])}, and mltool reads {listed(allowed, 9)}")
        return fields[key][0]

    def section(key: str, count: int) -> Floats:
        values = np.array(fields.get(key, []), float)
        if len(values) != count:
            raise ValueError(f"its DIMENSION calls for {count:,} numbers in {key}, which has {len(values):,}")
        if not (np.abs(values) <= MAX_MAGNITUDE).all():
            raise ValueError(f"{key} has a number that is not finite")
        return values

    if "TYPE" in fields:
        word("TYPE", "TSP")
    if "FIXED_EDGES_SECTION" in fields:
        raise ValueError("fixed edges are not supported")
    kind = word("EDGE_WEIGHT_TYPE", *KINDS)
    count = int(word("DIMENSION"))
    if kind != "EXPLICIT":
        width = 4 if kind == "EUC_3D" else 3
        rows = section("NODE_COORD_SECTION", count * width).reshape(count, width)
        return TsplibInstance(kind, rows[:, 0].astype(np.int64), rows[:, 1:])
    layout = word("EDGE_WEIGHT_FORMAT", "FULL_MATRIX", *_TRIANGLES)
    size = count**2 if layout == "FULL_MATRIX" else count * (count + 1) // 2 - count * ("DIAG" not in layout)
    return TsplibInstance(
        kind, np.arange(1, count + 1), _distance_matrix(section("EDGE_WEIGHT_SECTION", size), count, layout)
    )


def _distance_matrix(weights: Floats, count: int, layout: str) -> Floats:
    if layout == "FULL_MATRIX":
        matrix = weights.reshape(count, count)
    else:
        is_upper = layout.startswith("UPPER") == layout.endswith("ROW")
        offset = int("DIAG" not in layout)
        rows, columns = np.triu_indices(count, offset) if is_upper else np.tril_indices(count, -offset)
        matrix = np.zeros((count, count))
        matrix[rows, columns] = matrix[columns, rows] = weights
    np.fill_diagonal(matrix, 0)
    if (matrix != matrix.T).any() or (matrix < 0).any():
        raise ValueError("a distance is negative, or differs with the direction")
    return matrix
