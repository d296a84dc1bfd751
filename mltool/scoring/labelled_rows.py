"""A model's predictions beside the true values, for the rows of a table that have a target."""

from collections.abc import Sequence
from difflib import get_close_matches
from typing import NamedTuple

import numpy as np

from mltool.columns.cell_problems import CellProblemCounts
from mltool.columns.exposure import rates_of
from mltool.columns.probing import probe_column
from mltool.columns.target import Target, TrueValues
from mltool.core.arrays import Floats, Hashes, Ints, sorted_distinct
from mltool.core.errors import DataError, counted, listed, quoted
from mltool.core.option_names import option
from mltool.interfaces.dataset import Column, Numbers
from mltool.modelfile.fingerprint import row_hashes
from mltool.modelfile.supervised import SupervisedModel
from mltool.runtime import spill
from mltool.runtime.run import Run
from mltool.scoring.assessment import ScoredRows
from mltool.scoring.batches import exposure_reader, score_batches
from mltool.scoring.overlap import overlap_warning
from mltool.tables import keys
from mltool.tables.batch import Batch
from mltool.tables.cells.cells import CellProblem, Cells
from mltool.tables.limits import MAX_CLASSES
from mltool.tables.loading import ColumnBuilder
from mltool.tables.memory_budget import MemoryBudget
from mltool.tables.table import Table
from mltool.validation.independence.duplicates import find_duplicates
from mltool.validation.independence.entities import entity_groups

METRIC_COPIES = 10  # The memory that metrics and confidence intervals need, as a multiple of the predictions' size.
SAMPLE_ROWS = 5000  # Enough to tell true duplicates from rows that are equal by chance.
MIN_GROUPS = 5
KEY_ADVICE = f"`split {option('key')}` keeps a row in its part as a file grows."


class LabelledRows(ScoredRows, frozen=True, kw_only=True):
    """The scored rows of a test table, with what is known of their overlap with the training rows."""

    new_labels: list[str]  # Those that the model never saw. In `y` they are numbered after its own.
    share_seen: float  # The estimated fraction of these rows that were in training.
    overlap: str | None  # A warning that they share entities or times with training.
    kept: list[Cells]  # The columns that the caller asked for.
    weight_column: str | None
    exposures: Floats | None  # With these, `y` and the predictions are rates, and the weights include them.

    def warn_if_seen(self, run: Run) -> None:
        """Warn if the rows, or their entities or times, were in training: the score is then optimistic."""
        if self.share_seen:
            run.listener.warn(
                f"about {self.share_seen:.0%} of these rows trained the model, so the score is optimistic. {KEY_ADVICE}"
            )
        elif self.overlap:
            run.listener.warn(self.overlap)


class _ScoredBatch(NamedTuple):
    """One batch's true values and predictions."""

    truth: TrueValues
    predictions: Floats
    exposures: Floats | None
    hashes: Hashes
    first_rows: list[Column]  # Of the features and the target.
    cells: list[Cells]


def weight_column_of(model: SupervisedModel, table: Table, run: Run) -> str | None:
    """Return the table's column of the sample weights that the model was trained with, if it has one."""
    found = model.weight_column and table.find(model.weight_column)
    if model.weight_column and not found:
        run.listener.caution(f"{table.label} has no weight {quoted(model.weight_column)}, so all its rows count alike")
    return found


def predict_labelled_rows(
    model: SupervisedModel, table: Table, run: Run, *, weight: str | None, keep: Sequence[str] = ()
) -> LabelledRows:
    """Predict the rows that have a target, and a weight and exposure above zero. `keep` names columns to return too."""
    target = model.target
    name = table.column(model.target.name)
    keep = table.columns(keep)
    weight = weight and table.column(weight)
    group_names = [found for column in model.group_columns if (found := table.find(column))]
    time = model.time_column and table.find(model.time_column)
    builders = {column: ColumnBuilder() for column in (*keep, *group_names, *filter(None, [weight, time]))}
    exposures_of = exposure_reader(model, table)

    def with_truth(batch: Batch, features: list[Column], predicted: Floats) -> _ScoredBatch:
        truth = target.read(table.cells(batch, name), table.options.relabel, run.listener, table.types.get(name))
        exposures = exposures_of(batch) if exposures_of else None
        if exposures is not None:
            truth = truth._replace(y=rates_of(truth.y, exposures, table.cells(batch, name)))
        first_rows = [column.take(slice(SAMPLE_ROWS)) for column in (*features, Numbers(name, truth.y.copy()))]
        cells = [table.cells(batch, column) for column in builders]
        return _ScoredBatch(
            truth=truth,
            predictions=predicted,
            exposures=exposures,
            hashes=row_hashes(features, truth.y),
            first_rows=first_rows,
            cells=cells,
        )

    truths = _TargetBuilder(target)
    predictions = spill.GrowingArray()
    hashes = spill.GrowingArray()
    exposures = spill.GrowingArray()
    budget = MemoryBudget(table.label, run, copies=METRIC_COPIES)
    sample = list[Column]()
    sample_size = 0
    for batch in score_batches(model, table, finish=with_truth, run=run, as_typed=list(builders)):
        size = batch.truth.y.nbytes + batch.predictions.nbytes + sum(one.values.nbytes for one in batch.cells)
        budget.add(len(batch.predictions), size)
        truths.add(batch.truth)
        predictions.add(batch.predictions)
        hashes.add(batch.hashes)
        if batch.exposures is not None:
            exposures.add(batch.exposures)
        if not sample_size:
            sample = batch.first_rows
            sample_size = min(len(batch.predictions), SAMPLE_ROWS)
        for column, piece in zip(builders.values(), batch.cells, strict=True):
            column.add(piece)
    y, new_labels, problems = truths.whole()
    CellProblemCounts(problems).report(run.listener)
    cells = {column: builder.whole() for column, builder in builders.items()}
    has_weight = ~keys.are_weightless(cells[weight], table.types.get(weight)) if weight else np.ones(len(y), bool)
    all_exposures = exposures.whole() if exposures_of else None
    if all_exposures is not None:
        has_weight &= all_exposures > 0
    if len(y) and not has_weight.any():
        raise DataError(f"every {'weight or exposure' if exposures_of else 'weight'} is zero")
    if not len(rows := spill.keep(np.flatnonzero(has_weight & ~np.isnan(y)))):
        raise DataError(f"{table.label} has no rows" + f" with a value for {quoted(name)}" * bool(len(y)))
    if unlabelled := np.count_nonzero(has_weight) - len(rows):
        run.listener.warn(f"left out {counted(int(unlabelled), 'row')} with no {quoted(name)}")
    if (y[rows] >= (len(target.labels) or np.inf)).any():
        _report_new_labels(y[rows], new_labels, target, run)
    all_hashes = hashes.whole()
    scored = rows if len(rows) < len(y) else slice(None)
    probed = {one: probe_column(cells[one], table.types.get(one)) for one in filter(None, [*group_names, time])}
    key = [part for one in group_names if (part := probed[one])]
    groups = _bootstrap_groups(key, find_duplicates(all_hashes, np.arange(sample_size), sample))
    weights = scored_exposures = None if all_exposures is None else spill.take(all_exposures, scored)
    if weight:
        given = keys.weights_of(cells[weight].take(rows), table.types.get(weight))
        weights = spill.keep(given if scored_exposures is None else given * scored_exposures)
    return LabelledRows(
        y=spill.take(y, scored),
        predictions=spill.take(predictions.whole(), scored),
        weights=weights,
        groups=None if groups is None else spill.take(groups, scored),
        new_labels=new_labels,
        rows=rows,
        share_seen=model.fingerprint.share_seen(all_hashes[scored]),
        overlap=overlap_warning(model, key, probed.get(time or "")),
        kept=[cells[column].take(rows).spilled() for column in keep],
        weight_column=weight,
        exposures=scored_exposures,
    )


def _bootstrap_groups(columns: list[Column], copies: Ints | None) -> Ints | None:
    """Return the units that the bootstrap resamples: training's groups if there are enough, or else duplicate rows."""
    groups = entity_groups(columns, copies) if columns else None
    return groups if groups is not None and len(sorted_distinct(groups)) >= MIN_GROUPS else copies


class _TargetBuilder:
    """Gathers the target over batches, each of which numbers its unseen labels in its own way."""

    def __init__(self, target: Target) -> None:
        self._classes = len(target.labels)
        self._y = spill.GrowingArray()
        self._numbers: dict[str, int] = {}
        self._problems: list[CellProblem] = []

    def add(self, truth: TrueValues) -> None:
        self._renumber(truth.y, [self._numbers.setdefault(label, len(self._numbers)) for label in truth.new_labels])
        self._y.add(truth.y)
        self._problems += truth.problems

    def whole(self) -> TrueValues:
        y = self._y.whole()
        ranks = {label: rank for rank, label in enumerate(sorted(self._numbers))}
        self._renumber(y, [ranks[label] for label in self._numbers])
        return TrueValues(y, list(ranks), self._problems)

    def _renumber(self, y: Floats, numbers: list[int]) -> None:
        if numbers:
            is_new = y >= self._classes
            y[is_new] = self._classes + np.array(numbers)[y[is_new].astype(np.int64) - self._classes]


def _report_new_labels(y: Floats, new_labels: list[str], target: Target, run: Run) -> None:
    """Warn of labels that the model never saw, or stop if there are no others."""
    rows = int((y >= len(target.labels)).sum())
    guesses = [(label, get_close_matches(label, target.labels, n=1, cutoff=0.5)) for label in new_labels[:6]]
    remedy = option("relabel", {old: new[0] for old, new in guesses if new} or {"OLD": "NEW"})
    if rows == len(y) or len(new_labels) > MAX_CLASSES:
        raise DataError(
            f"the model knows the labels {listed(target.labels)}, but these rows have {listed(new_labels)}. "
            f"Use {remedy}"
        )
    run.listener.warn(
        f"{counted(rows, 'row')} with labels that the model never saw count as errors: "
        f"{listed(new_labels)}. If they are other spellings, use {remedy}"
    )
