"""Which columns of a table become features, and as what."""

from collections.abc import Mapping
from typing import NamedTuple

from msgspec import Struct, field

from mltool.core.dataset import Column
from mltool.core.errors import DataError, UsageError, listed, quoted
from mltool.core.expressions import Expression
from mltool.core.run import Run
from mltool.core.text import matching_name
from mltool.features.roles import IDENTIFIER, ROW_NUMBER, is_text_identifier, reason_to_set_aside
from mltool.features.schema import Derived, Schema
from mltool.tables.cells.cells import Cells
from mltool.tables.cells.inference import Typed, infer_ordered, infer_unordered
from mltool.tables.cells.words import is_prose
from mltool.tables.table import Table
from mltool.workflows.oddities import OddityTally


class ColumnOptions(Struct, frozen=True):
    features: list[str] = field(default_factory=list)
    ignore: list[str] = field(default_factory=list)
    id: str | None = None
    derive: dict[str, str] = field(default_factory=dict)


class Ignored(Struct, frozen=True):
    name: str
    reason: str


class Features(NamedTuple):
    schema: Schema
    columns: list[Column]
    ignored: list[Ignored]


class ColumnPlan:
    """The user's choices, checked against the table's header before any row is read."""

    def __init__(self, table: Table, options: ColumnOptions, roles: Mapping[str, str], target: str | None) -> None:
        """`roles` has the columns with another job, such as the weight, and the option that gave it."""
        self._table, self._target = table, target
        self._derived = self._derivations(options.derive)
        self._identifier = options.id and table.column(options.id)
        self._ignored = {**roles, **({self._identifier: IDENTIFIER} if self._identifier else {})}
        self._ignored |= dict.fromkeys(self._resolve(options.ignore), "--ignore")
        chosen = self._resolve(options.features)
        if clashing := [name for name in chosen if name == target or self._ignored.get(name) == "--ignore"]:
            raise UsageError(f"--features cannot have the target or an ignored column: {listed(clashing)}")
        if chosen:
            self._ignored = {
                name: self._ignored.get(name, "not in --features") for name in table.names if name not in chosen
            }
        self._ignored.pop(target or "", None)
        self._insisted = {
            *chosen,
            *table.types,
            *(name for derived in self._derived for name in derived.inputs.values()),
        }
        self._candidates = [name for name in table.names if name != target and name not in self._ignored]
        self._automatic = not chosen
        inputs = {name for derived in self._derived for name in derived.inputs.values()}
        self.needed = [name for name in table.names if name in inputs or (name not in self._ignored and name != target)]
        self._inputs = inputs

    def _resolve(self, names: list[str]) -> list[str]:
        derived = [derived.name for derived in self._derived]
        return [name for name in names if name in derived] + self._table.columns(
            name for name in names if name not in derived
        )

    def _derivations(self, formulas: Mapping[str, str]) -> list[Derived]:
        derived: dict[str, Derived] = {}
        for name, text in formulas.items():
            if self._table.find(name):
                raise UsageError(f"--derive: the table already has a column {quoted(name)}")
            inputs = {used: matching_name(used, derived) or self._table.column(used) for used in Expression(text).names}
            if self._target in inputs.values():
                raise UsageError(f"--derive {name} uses the target, which would give the answer away")
            derived[name] = Derived(name, text, inputs)
        return list(derived.values())

    def build(self, cells: Mapping[str, Cells], rows: int, run: Run) -> Features:
        outcomes = dict(
            zip(self.needed, run.for_cells(rows).map(lambda name: self._type(cells[name]), self.needed), strict=True)
        )
        aside = {name: reason for name, (_, reason) in outcomes.items() if reason and name not in self._ignored}
        features = [name for name in self._candidates if name not in aside]
        features += [derived.name for derived in self._derived if derived.name not in self._ignored]
        if not features:  # A column that looks like an identifier is kept if it is all there is.
            features = [name for name, reason in aside.items() if reason in (IDENTIFIER, ROW_NUMBER)]
            outcomes |= {name: (outcomes[name][0] or infer_unordered(cells[name], "text"), None) for name in features}
            aside = {name: reason for name, reason in aside.items() if name not in features}
        if not features:
            why = "; ".join(f"{quoted(name)}: {reason}" for name, reason in list((self._ignored | aside).items())[:5])
            raise DataError(
                f"{self._table.label} has no column to learn from" + (f" ({why})" if why else ". Is --delimiter right?")
            )
        used = {*features, *self._inputs}
        typed = [found for name, (found, _) in outcomes.items() if found and name in used]
        OddityTally(oddity for found in typed for oddity in found.oddities).report(run.listener)
        identifiers = sorted(
            (name for name in aside if aside[name] in (IDENTIFIER, ROW_NUMBER)),
            key=lambda name: name.startswith("__index"),
        )
        identifier = self._identifier or next(iter(identifiers), None)
        schema = Schema(
            [found.spec for found in typed], self._derived, features, identifier, self._table.shape(self._target)
        )
        reasons = self._ignored | aside
        padding = [name for name in self._table.unnamed() if reasons.get(name) == "empty"]
        ignored = [
            Ignored(name, reasons[name]) for name in self._table.names if name in reasons and name not in padding
        ]
        return Features(schema, schema.assemble({found.spec.name: found.column for found in typed}, rows), ignored)

    def _type(self, cells: Cells) -> tuple[Typed | None, str | None]:
        """The typed column, and why it should not be a feature."""
        given, insisted = self._table.types.get(cells.name), cells.name in self._insisted
        if not cells.is_usable and not insisted:
            return None, "nested or binary"
        typed = infer_ordered(cells, given)
        if typed is None:
            if not insisted and is_text_identifier(cells) and not is_prose(cells):
                return None, IDENTIFIER
            typed = infer_unordered(cells, given)
        reason = reason_to_set_aside(typed.column) if self._automatic else None
        return typed, None if insisted and reason in (IDENTIFIER, ROW_NUMBER) else reason
