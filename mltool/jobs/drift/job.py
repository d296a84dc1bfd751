"""`drift`: which of a model's columns have changed since training, by more than chance."""

from msgspec import Struct

from mltool.columns.cell_problems import CellProblemCounts
from mltool.columns.schema import SchemaReader
from mltool.core.errors import DataError, listed
from mltool.core.option_names import option
from mltool.inspection.drift.columns import DriftChange, DriftCounts, category_drift, number_drift, text_drift
from mltool.inspection.drift.features import feature_named, unmonitored_columns
from mltool.jobs.files import open_table
from mltool.jobs.outcome import JobOutcome, failure_of
from mltool.modelfile.multi_target import MultiTargetModel
from mltool.modelfile.stored import StoredModel
from mltool.modelfile.trained import TrainedModel
from mltool.options.drift import DriftOptions
from mltool.preparation.columns import Ignored
from mltool.runtime.run import Run
from mltool.scoring.requirements import RequirementOutcome, Requirements
from mltool.tables.batch import Batch
from mltool.tables.cells.categories import CategorySpec
from mltool.tables.cells.cells import CellProblem
from mltool.tables.table import Table

FALSE_ALARMS = 0.05  # Of whole runs, however many columns they check.
FIGURES = ("drifted", "drifted_share", "max_psi", "rows")


class ColumnDrift(Struct, frozen=True):
    name: str
    kind: str
    psi: float
    drifted: bool
    p_value: float  # Allowing for all the tests of the run.
    gaps: float
    training_gaps: float
    unseen: float
    changes: list[DriftChange]


class DriftResult(Struct, frozen=True):
    rows: int
    training_rows: int
    metrics: dict[str, float]
    columns: list[ColumnDrift]  # The drifted ones first, then by their index.
    skipped: list[Ignored]
    requirements: list[RequirementOutcome]


def drift(options: DriftOptions, run: Run) -> JobOutcome[DriftResult]:
    """Test each of a model's features against the profile of its training rows."""
    requirements = Requirements(options.require)
    model = StoredModel.read(options.model).trained()
    model = model.models[0] if isinstance(model, MultiTargetModel) else model
    table = open_table(options.data, options.reading, run, once=True, like=model.schema.file)
    requirements.check_names(FIGURES)
    ignored = (feature_named(model, name, option("ignore")) for name in options.ignore)
    skipped = unmonitored_columns(model) | dict.fromkeys(ignored, option("ignore"))
    if not (names := [name for name in model.schema.features if name not in skipped]):
        raise DataError("the model has no column to check: dates, identifiers and ignored columns are skipped")
    if any(profile.quantiles is not None and profile.histogram is None for profile in model.profile):
        run.listener.caution("this model stores too little of its numbers to check more than their gaps. Retrain it.")
    rows, tallies = _count(model, names, table, run)
    if not rows:
        raise DataError(f"{table.label} has no rows")
    columns = judge_columns(model, tallies, rows)
    drifted = sum(column.drifted for column in columns)
    figures = (drifted, drifted / len(columns), max(column.psi for column in columns), rows)
    metrics = dict(zip(FIGURES, figures, strict=True))
    if drifted and not requirements:  # So that a quiet run still speaks up, and a strict one stops.
        run.listener.warn(f"{listed(column.name for column in columns if column.drifted)} drifted since training")
    left_out = [Ignored(*pair) for pair in skipped.items()]
    result = DriftResult(
        rows=rows,
        training_rows=model.rows,
        metrics=metrics,
        columns=columns,
        skipped=left_out,
        requirements=requirements.judge(metrics),
    )
    return JobOutcome(result, failure=failure_of(result.requirements))


def _count(model: TrainedModel, names: list[str], table: Table, run: Run) -> tuple[int, dict[str, DriftCounts]]:
    reader, profiles = SchemaReader(model.schema, table), dict(zip(model.schema.features, model.profile, strict=True))
    edges = {name: profiles[name].edges() for name in names}
    own_names = {table.column(spec.name): spec.name for spec in model.schema.columns}

    def count(batch: Batch) -> tuple[int, list[DriftCounts], list[CellProblem]]:
        columns, problems = reader.read(batch)
        unseen = {own_names[one.column]: (one.rows, one.value) for one in problems if one.kind == "unseen"}
        tallies = [
            DriftCounts.of(one, edges[one.name], *unseen.get(one.name, ())) for one in columns if one.name in edges
        ]
        return len(batch), tallies, [one for one in problems if one.kind == "unreadable"]

    rows, totals, unreadable = 0, list[DriftCounts](), CellProblemCounts()
    for length, tallies, problems in table.map(count, run, as_floats=reader.number_columns):
        rows, totals = rows + length, list(map(DriftCounts.merged, totals, tallies)) or tallies
        unreadable.add(problems)
    unreadable.report(run.listener)
    return rows, dict(zip(names, totals, strict=True))


def judge_columns(model: TrainedModel, tallies: dict[str, DriftCounts], rows: int) -> list[ColumnDrift]:
    profiles, kinds = dict(zip(model.schema.features, model.profile, strict=True)), model.schema.kinds()
    levels = {spec.name: spec.categories for spec in model.schema.columns if isinstance(spec, CategorySpec)}

    def judge(name: str, tally: DriftCounts) -> ColumnDrift:
        profile = profiles[name]
        if name in levels:
            psi, changes = category_drift(profile, levels[name], model.rows, tally, rows)
        else:
            psi, changes = (text_drift if kinds[name] == "text" else number_drift)(profile, model.rows, tally, rows)
        tests = len(tallies) * len(changes)  # Each column has an equal part of the false alarms.
        clear = [change for change in changes if change.p_value * tests < FALSE_ALARMS]
        p_value = min(1.0, tests * min(change.p_value for change in changes))
        shares = tally.missing / rows, profile.missing / model.rows, tally.unseen / rows
        return ColumnDrift(name, kinds[name], psi, bool(clear), p_value, *shares, clear)

    return sorted(map(judge, tallies, tallies.values()), key=lambda column: (not column.drifted, -column.psi))
