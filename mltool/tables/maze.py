"""A maze drawn in a text file, with its rules on lines such as `slip: 0.1`."""

import math
import re
import textwrap
from collections.abc import Callable
from contextlib import suppress

import numpy as np
import pyarrow as pa
from msgspec import Struct

from mltool.core.arrays import Array
from mltool.core.errors import DataError, counted, quoted, suggestion
from mltool.core.option_names import option
from mltool.options.reading import ReadOptions
from mltool.runtime.listener import Listener
from mltool.tables.files import InputFile
from mltool.tables.limits import MAX_MAZE_CELLS

WALL, FLOOR, START, GOAL, HAZARD = "#.SGX"
_SPELLINGS = {WALL: "#█+-|", FLOOR: ".·Ff ", START: "Ss", GOAL: "Gg", HAZARD: "XxHh"}
_SYMBOLS = {spelling: symbol for symbol, spellings in _SPELLINGS.items() for spelling in spellings}
_RULE = re.compile(r"\s*([A-Za-z]+)\s*[:=]\s*([-+.\d]\S*)\s*")
_MAX_BYTES = 16 * MAX_MAZE_CELLS
_RULES: dict[str, tuple[Callable[[float], bool], str]] = {
    "slip": (lambda probability: 0 <= probability < 1, "at least 0 and below 1"),
    "step": (lambda reward: -1e9 <= reward < 0, "below 0, or there is no reason to finish"),
    "goal": (lambda reward: abs(reward) <= 1e9, "a number"),
    "hazard": (lambda reward: -1e9 <= reward < 0, "below 0"),
}


class Maze(Struct, frozen=True):
    """A gridworld: its cells, the probability of slipping, and its rewards."""

    label: str
    grid: Array  # Of the five symbols.
    slip: float = 0.0  # The probability of moving to one side instead.
    step: float = -1.0
    goal: float = 0.0  # Added to the step.
    hazard: float = -100.0  # Instead of the step, and the agent is back at the start.


def _is_drawn(line: str) -> bool:
    """Whether a line is part of a drawing, and not a title or a row of a table. One typing error is allowed."""
    characters = line.replace(" ", "")
    unknown = sum(character not in _SYMBOLS for character in characters)
    return len(characters) > unknown and (unknown <= 1 or unknown < 0.2 * len(characters))


def _first_bytes(file: InputFile, options: ReadOptions, count: int) -> bytes:
    try:
        with file.open_text(options.encoding) as stream:
            return stream.read(count)
    except (OSError, UnicodeError, pa.ArrowException) as error:
        raise DataError(f"cannot read {file.label}: {error}") from None


def is_maze(file: InputFile, options: ReadOptions) -> bool:
    """Whether at least a third of a file's first lines, rules aside, look like a drawing."""
    lines = _first_bytes(file, options, 4096).decode(errors="replace").splitlines()[options.skip_rows :]
    drawn = [_is_drawn(line) for line in lines if line.strip() and not _RULE.fullmatch(line)]
    return file.is_text and sum(drawn) > 0 and 3 * sum(drawn) >= len(drawn)


def read_maze(file: InputFile, options: ReadOptions, listener: Listener) -> Maze:
    """The maze in a file. Text above or below the drawing is skipped with a note."""
    data = _first_bytes(file, options, _MAX_BYTES + 1)
    _refuse_past_limit(len(data) > _MAX_BYTES, file.label)
    try:
        lines = dict(list(enumerate(data.decode("utf-8-sig").splitlines(), 1))[options.skip_rows :])
    except UnicodeDecodeError as error:
        number = data.count(b"\n", 0, error.start) + 1
        raise DataError(
            f"{file.label}, line {number} is not UTF-8. Name its encoding with {option('encoding')}."
        ) from None
    rules: dict[str, float] = {}
    for number, line in list(lines.items()):
        if found := _RULE.fullmatch(line):
            rules[found[1].lower()] = _rule(found[1].lower(), found[2], f"{file.label}, line {number}")
        if found or not line.strip():
            del lines[number]
    drawn = [number for number, line in lines.items() if _is_drawn(line)] or list(lines)
    for number in (number for number in lines if not drawn[0] <= number <= drawn[-1]):
        if lines[number].lstrip().lower().startswith(tuple(_RULES)) or not re.search(r"[^\W\d_]{2}", lines[number]):
            raise DataError(f"{file.label}, line {number} is neither a row of the maze nor a rule such as 'slip: 0.1'")
        listener.note(f"skipped line {number} of {file.label}, which is not part of the drawing")
    rows = {number: line for number, line in lines.items() if drawn[0] <= number <= drawn[-1]}
    return Maze(file.label, _grid(rows, file.label), **rules)


def _rule(name: str, text: str, place: str) -> float:
    if name not in _RULES:
        raise DataError(f"{place}: a maze has no rule {quoted(name)}. {suggestion(name, _RULES)}")
    value = math.nan
    allows, allowed = _RULES[name]
    with suppress(ValueError):
        value = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    if not allows(value):
        raise DataError(f"{place}: {name} must be {allowed}, not {quoted(text)}")
    return value


def _grid(lines: dict[int, str], label: str) -> Array:
    rows = [row.rstrip() for row in textwrap.dedent("\n".join(lines.values())).split("\n")]
    if not any(row[1::2].strip() for row in rows):  # A space stands between the cells.
        rows = [row[::2] for row in rows]
    width = max(map(len, rows))
    has_dots = any("." in row for row in rows)
    _refuse_past_limit(width * len(rows) > MAX_MAZE_CELLS, label)
    for number, row in zip(lines, rows, strict=True):
        if unknown := [character for character in row if character not in _SYMBOLS]:
            raise DataError(
                f"{label}, line {number}: {quoted(unknown[0])} is not part of a maze. "
                "Draw it with # wall, . floor, S start, G goal and X hazard."
            )
        # Where floors are spaces, an editor may have trimmed them.
        if has_dots and len(row) != len(rows[0]):
            cells = counted(len(row), "cell")
            raise DataError(f"{label}, line {number} has {cells}, but the maze's first row has {len(rows[0])}")
    grid = np.array([[_SYMBOLS[character] for character in row.ljust(width)] for row in rows])
    if (starts := np.count_nonzero(grid == START)) != 1:
        raise DataError(f"{label} needs one start, marked S, and has {starts or 'none'}")
    if GOAL not in grid:
        raise DataError(f"{label} has no goal. Mark it G.")
    return grid


def _refuse_past_limit(is_past: bool, label: str) -> None:
    if is_past:
        raise DataError(f"{label} is past the limit of {MAX_MAZE_CELLS:,} cells for a maze")
