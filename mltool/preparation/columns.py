"""Which columns of a table become features, and as what."""

from collections.abc import Mapping
from typing import NamedTuple

from msgspec import Struct

from mltool.columns.cell_problems import CellProblemCounts
from mltool.columns.roles import (
    IDENTIFIER,
    ROW_NUMBER,
    identifies_people,
    is_identifier,
    is_measurement,
    reason_to_set_aside,
)
from mltool.columns.schema import DerivedColumn, Schema
from mltool.core.errors import DataError, UsageError, listed, quoted
from mltool.core.expressions import Expression
from mltool.core.option_names import option
from mltool.core.text import matching_name
from mltool.interfaces.dataset import Categories, Column, Dataset, Numbers, spilled_column
from mltool.options.learning import ColumnOptions
from mltool.runtime.run import Run
from mltool.tables import arrow
from mltool.tables.cells.cells import Cells
from mltool.tables.cells.inference import (
    TypedColumn,
    infer,
    infer_ordered,
    infer_unordered,
    padded_numbers,
    with_rare_grouped,
)
from mltool.tables.cells.numeric_dates import refuse_arithmetic
from mltool.tables.table import Table


class Ignored(Struct, frozen=True):
    name: str
    reason: str


class SelectedFeatures(NamedTuple):
    schema: Schema
    columns: list[Column]
    ignored: list[Ignored]


class _Verdict(NamedTuple):
    typed: TypedColumn | None
    objection: str | None  # Why the column should not be a feature.


class ColumnPlan:
    """The user's choices, checked against the table's header before any row is read."""

    def __init__(
        self,
        table: Table,
        options: ColumnOptions,
        roles: Mapping[str, str],
        target: str | None,
        *,
        keep_constant_columns: bool = False,
    ) -> None:
        """`roles` has the columns with another job, such as the weight, and the option that gave it.

        With `keep_constant_columns`, blank and constant numbers stay, as the pixels of a picture must.
        """
        self._table, self._target = table, target
        self._placed = set(table.names) - set(table.unnamed()) if keep_constant_columns else set()
        self._derived = _derivations(options.derive, table, target)
        self._inputs = {name for derived in self._derived.values() for name in derived.inputs.values()}
        self._identifier = options.id and table.column(options.id)
        self._chosen, ignored = self._resolve(options.features), self._resolve(options.ignore)
        if clashing := self._chosen & {target, *ignored}:
            raise UsageError(
                f"{option('features')} cannot have the target or an ignored column: {listed(sorted(clashing))}"
            )
        reasons = dict.fromkeys(table.names if self._chosen else [], f"not in {option('features')}") | dict(roles)
        reasons |= dict.fromkeys(filter(None, [self._identifier]), IDENTIFIER) | dict.fromkeys(
            ignored, option("ignore")
        )
        self._excluded = {
            name: reason for name, reason in reasons.items() if name not in self._chosen and name != target
        }
        self._candidates = [name for name in table.names if name != target and name not in self._excluded]
        self.needed = self._candidates + [
            name for name in table.names if name in self._inputs and name in self._excluded
        ]

    def _resolve(self, names: list[str]) -> set[str]:
        from_table = self._table.columns(name for name in names if name not in self._derived)
        return {*from_table, *(self._derived.keys() & names)}

    def build(self, cells: Mapping[str, Cells], rows: int, run: Run, target: Dataset | None = None) -> SelectedFeatures:
        """`target` has the rows' `y` and `classes`, by which a measurement is told from a row number."""
        for one in self._derived.values():
            for name in map(one.inputs.__getitem__, sorted(Expression(one.expression).calculated)):
                if name in cells and name not in self._table.types:
                    refuse_arithmetic(cells[name])
        found = run.for_cells(rows).distributed_map(
            self._lasting_verdict, [cells[name] for name in self.needed], keep=True
        )
        verdicts = dict(zip(self.needed, found, strict=True))
        if target is not None:
            verdicts |= _measurements({name: verdicts[name] for name in self._candidates}, target)
        derived = [name for name in self._derived if name not in self._excluded]
        if not derived and all(verdicts[name].objection for name in self._candidates):
            verdicts |= {name: _last_resort(verdicts[name], cells[name]) for name in self._candidates}
        reasons = {name: verdict.objection for name, verdict in verdicts.items() if verdict.objection} | self._excluded
        features = [name for name in self._candidates if name not in reasons] + derived
        if not features:
            why = "; ".join(f"{quoted(name)}: {reason}" for name, reason in list(reasons.items())[:5])
            hint = f". To learn from an identifier, name it in {option('features')}." * (IDENTIFIER in reasons.values())
            why = why or f"is {option('delimiter')} right?"
            raise DataError(f"{self._table.label} has no column to learn from ({why}){hint}")

        typed = [one for name, (one, _) in verdicts.items() if one and (name not in reasons or name in self._inputs)]
        CellProblemCounts(oddity for one in typed for oddity in one.problems).report(run.listener)
        specs, identifier = [one.spec for one in typed], self._identifier or _best_identifier(reasons, cells)
        schema = Schema(specs, list(self._derived.values()), features, identifier, self._table.shape(self._target))
        columns = schema.assemble({one.spec.name: one.column for one in typed}, rows)
        padding = {name for name in self._table.unnamed() if reasons.get(name) == "empty"}
        reported = [name for name in self._table.names if name in reasons and name not in padding]
        return SelectedFeatures(schema, columns, [Ignored(name, reasons[name]) for name in reported])

    def _lasting_verdict(self, cells: Cells) -> _Verdict:
        typed, objection = self._judge(cells)
        cells.forget()
        return _Verdict(typed and typed._replace(column=spilled_column(typed.column)), objection)

    def _judge(self, cells: Cells) -> _Verdict:
        verdict = self._judge_alone(cells)
        if cells.name not in self._placed or not verdict.typed or verdict.objection not in (None, "constant", "empty"):
            return verdict
        is_code = isinstance(verdict.typed.column, Categories) and cells.name not in self._table.types
        typed = (is_code and padded_numbers(cells)) or verdict.typed
        return _Verdict(typed, None) if type(typed.column) is Numbers else verdict

    def _judge_alone(self, cells: Cells) -> _Verdict:
        given = self._table.types.get(cells.name)
        if cells.name in self._chosen:
            return _Verdict(self._insisted(cells, given), None)
        if given or cells.name in self._inputs:  # The user means it to be data, whatever it looks like.
            typed = self._insisted(cells, given)
            objection = reason_to_set_aside(typed.column)
            return _Verdict(typed, None if objection in (IDENTIFIER, ROW_NUMBER) else objection)
        if not cells.is_usable:
            return _Verdict(None, "nested or binary")
        ordered = infer_ordered(cells)
        if not ordered and is_identifier(cells):
            return _Verdict(None, IDENTIFIER)
        typed = ordered or with_rare_grouped(infer_unordered(cells), cells)
        return _Verdict(typed, reason_to_set_aside(typed.column))

    def _insisted(self, cells: Cells, given: str | None) -> TypedColumn:
        """Every value is kept of an identifier that the user asks for, and of a column that an expression reads."""
        typed = infer(cells, given)
        if not isinstance(typed.column, Categories) or cells.name in self._inputs or is_identifier(cells):
            return typed
        return with_rare_grouped(typed, cells)


def _measurements(verdicts: Mapping[str, _Verdict], target: Dataset) -> dict[str, _Verdict]:
    """The columns that only look like row numbers or keys, with the objection withdrawn."""
    features = [typed.column for typed, objection in verdicts.values() if typed and not objection]
    return {
        name: _Verdict(typed, None)
        for name, (typed, objection) in verdicts.items()
        if typed and is_measurement(typed.column, objection, features, target)
    }


def _last_resort(verdict: _Verdict, cells: Cells) -> _Verdict:
    """A column that looks like an identifier is kept if it is all there is, unless it could identify people."""
    if verdict.objection == ROW_NUMBER:
        return _Verdict(verdict.typed, None)
    if verdict.objection == IDENTIFIER and not verdict.typed and not identifies_people(cells):
        return _Verdict(infer_unordered(cells, "text"), None)
    return verdict


def _best_identifier(reasons: Mapping[str, str], cells: Mapping[str, Cells]) -> str | None:
    """The first that tells rows apart. A row number, such as a saved pandas index, comes after any other that does."""
    in_order = [name for kind in (IDENTIFIER, ROW_NUMBER) for name, reason in reasons.items() if reason == kind]
    names = [name for name in in_order if not name.startswith("__index_level_")]
    unique = (name for name in names if len(arrow.distinct(cells[name].values)[0]) >= 0.9 * cells[name].filled)
    return next(unique, names[0]) if len(names) > 1 else next(iter(names), None)


def _derivations(formulas: Mapping[str, str], table: Table, target: str | None) -> dict[str, DerivedColumn]:
    derived: dict[str, DerivedColumn] = {}
    for name, text in formulas.items():
        if table.find(name):
            raise UsageError(f"{option('derive')}: the table already has a column {quoted(name)}")
        inputs = {used: matching_name(used, derived) or table.column(used) for used in Expression(text).names}
        if target in inputs.values():
            raise UsageError(f"{option('derive', name)} uses the target, which would give the answer away")
        derived[name] = DerivedColumn(name, text, inputs)
    return derived
