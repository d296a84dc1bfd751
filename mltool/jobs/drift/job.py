"""`drift`: which of a model's features have changed since training, by more than chance."""

from msgspec import Struct, field

from mltool.columns.cell_problems import CellProblemCounts
from mltool.columns.schema import IgnoredColumn, SchemaReader
from mltool.core.errors import DataError, listed
from mltool.core.option_names import option
from mltool.inspection.drift.columns import DriftChange, DriftCounts, category_drift, number_drift, text_drift
from mltool.inspection.drift.features import feature_named, unmonitored_columns
from mltool.interfaces.dataset import Column
from mltool.jobs.files import table_opener
from mltool.jobs.outcome import JobOutcome, failure_of
from mltool.modelfile.multi_target import MultiTargetModel
from mltool.modelfile.stored import StoredModel
from mltool.modelfile.trained import TrainedModel
from mltool.options.drift import DriftOptions
from mltool.runtime.run import Run
from mltool.scoring.requirements import RequirementOutcome, Requirements
from mltool.tables.batch import Batch
from mltool.tables.cells.categories import CategorySpec
from mltool.tables.cells.cells import CellProblem
from mltool.tables.table import Table

FAMILY_WISE_ERROR_RATE = 0.05  # Of a whole run, however many columns it checks.
METRIC_NAMES = ("drifted", "drifted_share", "max_psi", "rows")  # For the `require` option.


class ColumnDrift(Struct, frozen=True):
    """The test of one feature."""

    name: str
    kind: str
    psi: float  # The population stability index.
    drifted: bool
    p_value: float  # With a Bonferroni correction for all the tests of the run.
    missing_rate: float = field(name="gaps")
    training_missing_rate: float = field(name="training_gaps")
    unseen_rate: float = field(name="unseen")  # Of categories that training never saw.
    changes: list[DriftChange]  # Those that are significant.


class DriftResult(Struct, frozen=True):
    """The report of `drift`."""

    rows: int
    training_rows: int
    metrics: dict[str, float]
    columns: list[ColumnDrift]  # The drifted ones first, and then by PSI.
    skipped: list[IgnoredColumn]
    requirements: list[RequirementOutcome]


def drift(options: DriftOptions, run: Run) -> JobOutcome[DriftResult]:
    """Test each of a model's features against the profile of its training rows."""
    requirements = Requirements(options.require)
    model = StoredModel.read(options.model).trained()
    if isinstance(model, MultiTargetModel):
        model = model.models[0]
    table = table_opener(options.data, options.reading, options.joins, run, once=True)(model.schema)
    requirements.check_names(METRIC_NAMES)
    ignored = (feature_named(model, name, option("ignore")) for name in options.ignore)
    skipped = unmonitored_columns(model) | dict.fromkeys(ignored, option("ignore"))
    if not (features := [name for name in model.schema.features if name not in skipped]):
        raise DataError("the model has no column to check: dates, identifiers and ignored columns are skipped")
    if any(profile.quantiles is not None and profile.histogram is None for profile in model.profile):
        run.listener.caution(
            "this model stores too little of its numbers to check more than their missing values. Retrain it."
        )

    rows, counts = _count_values(model, features, table, run)
    columns = judge_columns(model, counts, rows)
    drifted = [column.name for column in columns if column.drifted]
    if drifted and not requirements:  # So that a quiet run still speaks up, and a strict one stops.
        run.listener.warn(f"{listed(drifted)} drifted since training")
    metrics = {
        "drifted": len(drifted),
        "drifted_share": len(drifted) / len(columns),
        "max_psi": max(column.psi for column in columns),
        "rows": rows,
    }
    result = DriftResult(
        rows=rows,
        training_rows=model.rows,
        metrics=metrics,
        columns=columns,
        skipped=[IgnoredColumn(name, reason) for name, reason in skipped.items()],
        requirements=requirements.judge(metrics),
    )
    return JobOutcome(result, failure=failure_of(result.requirements))


def _count_values(
    model: TrainedModel, features: list[str], table: Table, run: Run
) -> tuple[int, dict[str, DriftCounts]]:
    """Return the number of rows, and each feature's counts in the bins of its training profile."""
    reader = SchemaReader(model.schema, table)
    profiles = dict(zip(model.schema.features, model.profile, strict=True))
    bin_edges = {name: profiles[name].edges() for name in features}
    model_names = {table.column(spec.name): spec.name for spec in model.schema.columns}  # By the table's spelling.

    def count_batch(batch: Batch) -> tuple[int, list[DriftCounts], list[CellProblem]]:
        columns, problems = reader.read(batch)
        unseen = {model_names[problem.column]: problem for problem in problems if problem.kind == "unseen"}

        def count(column: Column) -> DriftCounts:
            if problem := unseen.get(column.name):
                return DriftCounts.of(column, bin_edges[column.name], problem.rows, problem.value)
            return DriftCounts.of(column, bin_edges[column.name])

        counts = [count(column) for column in columns if column.name in bin_edges]
        return len(batch), counts, [problem for problem in problems if problem.kind == "unreadable"]

    rows = 0
    totals: list[DriftCounts] = []
    unreadable = CellProblemCounts()
    for batch_rows, counts, problems in table.map(count_batch, run, as_floats=reader.number_columns):
        rows += batch_rows
        totals = list(map(DriftCounts.merged, totals, counts)) if totals else counts
        unreadable.add(problems)
    unreadable.report(run.listener)
    if not rows:
        raise DataError(f"{table.label} has no rows")
    return rows, dict(zip(features, totals, strict=True))


def judge_columns(model: TrainedModel, counts_by_feature: dict[str, DriftCounts], rows: int) -> list[ColumnDrift]:
    """Test each feature's counts against its training profile. Return the drifted first, and then by PSI."""
    profiles = dict(zip(model.schema.features, model.profile, strict=True))
    kinds = model.schema.kinds()
    categories = {spec.name: spec.categories for spec in model.schema.columns if isinstance(spec, CategorySpec)}

    def judge(name: str, counts: DriftCounts) -> ColumnDrift:
        profile = profiles[name]
        if name in categories:
            psi, changes = category_drift(profile, categories[name], model.rows, counts, rows)
        elif kinds[name] == "text":
            psi, changes = text_drift(profile, model.rows, counts, rows)
        else:
            psi, changes = number_drift(profile, model.rows, counts, rows)
        # Bonferroni: each column has an equal part of the error rate, and divides it among its own tests.
        tests = len(counts_by_feature) * len(changes)
        significant = [change for change in changes if change.p_value * tests < FAMILY_WISE_ERROR_RATE]
        return ColumnDrift(
            name=name,
            kind=kinds[name],
            psi=psi,
            drifted=bool(significant),
            p_value=min(1.0, tests * min(change.p_value for change in changes)),
            missing_rate=counts.missing / rows,
            training_missing_rate=profile.missing / model.rows,
            unseen_rate=counts.unseen / rows,
            changes=significant,
        )

    columns = [judge(name, counts) for name, counts in counts_by_feature.items()]
    return sorted(columns, key=lambda column: (not column.drifted, -column.psi))
