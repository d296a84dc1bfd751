"""Writing a search's result, history and trials to files."""

import math
from collections.abc import Sequence
from pathlib import PurePath
from typing import IO, Any

import msgspec
import numpy as np

from mltool.jobs.evolve.problem import OutputColumns, Problem, Solution
from mltool.jobs.evolve.result import EvolveResult, SearchHistory
from mltool.tables.output import Output, writing


class ResultFiles:
    """The files to write. Their formats are checked on creation, so that a wrong name does not waste a search."""

    def __init__(self, problem: Problem, outputs: dict[str, Output]) -> None:
        self._problem = problem
        roles = {"output": "result", "history": "history", "runs": "trials"}
        self._outputs = {role: outputs[name] for name, role in roles.items() if name in outputs}
        self._is_json = "output" not in outputs or PurePath(outputs["output"].path).suffix.lower() in (".json", "")
        for role, output in self._outputs.items():
            if role != "result" or not self._is_json:
                from mltool.tables.writing import format_for

                format_for(output.path)

    def write(self, result: EvolveResult, history: SearchHistory) -> dict[str, str]:
        """Write the files, and return each one's path by what it holds. An infeasible result is not written."""
        outputs = {role: output for role, output in self._outputs.items() if role != "result" or result.best.feasible}
        for role, output in outputs.items():
            with writing([output]) as [file]:
                if role == "history":
                    _write_table(_history_columns(result, history), file, output)
                elif role == "trials":
                    _write_table(_columns_of(self._problem.trial_rows()), file, output)
                elif self._is_json:
                    file.write(msgspec.json.format(msgspec.json.encode(result)) + b"\n")
                else:
                    _write_table(self._result_columns(result), file, output)
        return {role: output.path for role, output in outputs.items()}

    def _result_columns(self, result: EvolveResult) -> OutputColumns:
        """Return the problem's own table for the best solution, or else a row for each solution."""
        if not result.front and (table := self._problem.table(result.best)):
            return table
        return _columns_of([_solution_row(result, solution) for solution in result.front or [result.best]])


def _objective_names(result: EvolveResult) -> list[str]:
    """Return a column name for each objective: its own if it is a bare name, and otherwise a generic one.

    A formula would make a poor header, and a spreadsheet might run it.
    """
    texts = [objective.expression.strip() for objective in result.objectives]
    numbered = [f"objective_{number}" for number in range(1, len(texts) + 1)] if len(texts) > 1 else ["value"]
    return [text if text.isidentifier() else name for text, name in zip(texts, numbered, strict=True)]


def _solution_row(result: EvolveResult, solution: Solution) -> dict[str, Any]:
    """Return a solution as one row: its objective values, its variables or chosen items, and its other outputs."""
    inputs = {**(solution.variables or {}), **({} if solution.chosen is None else {"chosen": solution.chosen})}
    # An objective's column gets a trailing underscore if a different input has its name.
    values = {
        name + "_" * (name in inputs and name != objective.expression.strip()): value
        for name, objective, value in zip(_objective_names(result), result.objectives, solution.values, strict=True)
    }
    row = values | inputs
    return row | {name: value for name, value in (solution.outputs or {}).items() if name not in row}


def _columns_of(rows: Sequence[dict[str, Any]]) -> OutputColumns:
    """Turn rows into columns. A vector becomes a column for each element, and the chosen items one cell."""

    def flattened(row: dict[str, Any]) -> dict[str, Any]:
        cells = {}
        for name, value in row.items():
            if not isinstance(value, list):
                cells[name] = value
            elif name == "chosen":
                cells[name] = msgspec.json.encode(value).decode()
            else:
                cells |= {f"{name}[{index}]": element for index, element in enumerate(value)}
        return cells

    rows = list(map(flattened, rows))
    names = dict.fromkeys(name for row in rows for name in row) or {"failure": None}
    return {name: [row.get(name) for row in rows] for name in names}


def _history_columns(result: EvolveResult, history: SearchHistory) -> OutputColumns:
    names = [f"best_{name}" for name in _objective_names(result)] if result.front else ["best"]
    columns = {
        "generation": np.arange(1, len(history.best) + 1),
        "evaluations": history.evaluations.astype(np.int64),
        **dict(zip(names, history.best.T, strict=True)),
        **({"front": history.front_sizes.astype(np.int64)} if result.front else {}),
        **({"violation": history.violations} if result.best.constraints else {}),
    }
    return {name: [x if math.isfinite(x) else None for x in column.tolist()] for name, column in columns.items()}


def _write_table(columns: OutputColumns, file: IO[bytes], output: Output) -> None:
    # A formula alone needs no Arrow, which takes longer to load than a small search does to run.
    from mltool.tables import arrow
    from mltool.tables.writing import format_for, prepare, table_writer

    def as_arrow(values: list[Any]) -> arrow.Values:
        missing = np.array([value is None for value in values], bool)
        if missing.all() or any(isinstance(value, str) for value in values):
            return arrow.without(arrow.strings(list(map(str, values))), missing)
        return arrow.without(arrow.from_numpy(np.array([value or 0 for value in values])), missing)

    format = format_for(output.path)
    with table_writer(file, format, list(columns)) as write:
        write(prepare({name: as_arrow(x) if isinstance(x, list) else x for name, x in columns.items()}, format))
