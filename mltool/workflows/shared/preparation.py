"""From a raw table to the dataset that a supervised learner trains on."""

from typing import NamedTuple

import numpy as np
from msgspec import Struct, field
from msgspec.structs import replace

from mltool.core import spool
from mltool.core.arrays import Floats
from mltool.core.dataset import Dataset
from mltool.core.errors import DataError, UsageError, counted, listed, quoted
from mltool.core.run import Run
from mltool.features.leaks import leaking_columns
from mltool.features.roles import names_repeating_things
from mltool.features.schema import Schema
from mltool.features.target import Target, TargetOptions, infer_target, look_for_labels
from mltool.tables import keys
from mltool.tables.cells.cells import Cells
from mltool.tables.intake import NEEDS_IT_WHOLE
from mltool.tables.loading import load
from mltool.tables.table import Table
from mltool.workflows.shared.columns import ColumnOptions, ColumnPlan, Ignored
from mltool.workflows.shared.oddities import OddityTally


class DataOptions(Struct, frozen=True):
    target: str
    target_options: TargetOptions = field(default_factory=TargetOptions)
    columns: ColumnOptions = field(default_factory=ColumnOptions)
    weight: str | None = None
    balance_classes: bool = False
    group: str | None = None
    time: str | None = None
    more_targets: list[str] = []

    def with_places(self, are_kept: bool) -> "DataOptions":
        return replace(self, columns=replace(self.columns, keep_places=are_kept))


class Prepared(NamedTuple):
    dataset: Dataset
    truth: Floats  # The target in the user's own units; the dataset may hold its logarithm.
    target: Target
    schema: Schema
    ignored: list[Ignored]


def prepare(
    table: Table, options: DataOptions, run: Run, keep_unlabelled: bool = False, obstacle: str | None = NEEDS_IT_WHOLE
) -> Prepared:
    if options.group and options.time:
        raise UsageError("--group and --time cannot both decide the folds. Choose one.")
    name = table.column(options.target)
    weight, group, time = (column and table.column(column) for column in (options.weight, options.group, options.time))
    if name in (weight, group, time):
        raise UsageError(f"the target {quoted(name)} cannot also be the weight, group or time")
    roles = {column: role for column, role in ((weight, "--weight"), (group, "--group")) if column}
    plan = ColumnPlan(table, options.columns, roles, name)
    needed = list(dict.fromkeys(filter(None, [*plan.needed, name, weight, group, time])))
    cells = load(table, needed, run, [name, group] if group else [name], obstacle)
    if not len(cells[name]):
        raise DataError(f"{table.label} has no rows" + " that meet --where" * bool(table.options.where))

    look_for_labels(cells[name], table.options.relabel, run.listener)
    target, truth = infer_target(cells[name], table.types.get(name), table.options.relabel, options.target_options)
    OddityTally(truth.oddities).report(run.listener)
    cells[name].forget()
    y, row_numbers = spool.kept(truth.y), spool.kept(np.arange(1, len(truth.y) + 1))
    labelled = spool.kept(np.flatnonzero(~np.isnan(y)))
    del truth
    if len(labelled) < len(y) and not keep_unlabelled:
        count, first = len(y) - len(labelled), cells[name].place(int(np.isnan(y).argmax()))
        run.listener.warn(f"left out {counted(count, 'row')} with no {quoted(name)}, first at {first}")
        y, row_numbers = spool.taken(y, labelled), spool.taken(row_numbers, labelled)
        cells = {column: found.take(labelled).kept() for column, found in cells.items()}

    features = plan.build(cells, len(y), run, target=Dataset([], y, len(target.labels)))
    dataset = Dataset(
        features.columns,
        spool.kept(target.for_learning(y)),
        len(target.labels),
        _weights(cells[weight] if weight else None, table, y, target, options.balance_classes),
        spool.kept(keys.groups_of(cells[group])) if group else None,
        spool.kept(keys.times_of(cells[time], table.types.get(time))) if time else None,
        row_numbers,
        labels=target.labels,
        positive=target.positive_class,
    )
    if len(labelled) < len(y):  # Folds, scores and baselines see only the labelled rows.
        y, dataset = y[labelled], replace(dataset.take(labelled), whole=dataset)
    _report_doubts(dataset, target, time, run)
    return Prepared(dataset, y, target, features.schema, features.ignored)


def _report_doubts(dataset: Dataset, target: Target, time: str | None, run: Run) -> None:
    if leaks := [name for name in leaking_columns(dataset, run) if name != time]:
        run.listener.warn(
            f"{listed(leaks)} gives the target away. If it will not be known at prediction, use --ignore."
        )
    if "NA" in target.labels and not all(map(str.isupper, target.labels)):
        run.listener.warn(f"'NA' was taken as a class of {quoted(target.name)}. If it is a gap, use --na NA.")
    if dataset.groups is None and (names := [one.name for one in dataset.columns if names_repeating_things(one)]):
        run.listener.note(f"{listed(names)} is a feature. If later rows will have new values of it, use --group.")


def _weights(cells: Cells | None, table: Table, y: Floats, target: Target, balance: bool) -> Floats | None:
    """A row with no target counts as an average one."""
    if cells is None and not balance:
        return None
    labelled, weights = np.flatnonzero(~np.isnan(y)), np.ones(len(y))
    given = weights[labelled] if cells is None else keys.weights_of(cells.take(labelled), table.types.get(cells.name))
    weights[labelled] = _scaled_weights(given, y[labelled], target, balance)
    return spool.kept(weights)


def _scaled_weights(weights: Floats, y: Floats, target: Target, balance: bool) -> Floats:
    """With a mean of one, so that penalties mean the same whatever unit the weights have."""
    if balance:
        if not target.labels:
            raise UsageError("--class-weight is for classification")
        classes = y.astype(np.int64)
        totals = np.bincount(classes, weights)
        weights = weights / np.where(totals > 0, totals, 1)[classes]
    if not weights.any():
        raise DataError("every weight is zero")
    # A trace of weight keeps a fold of weightless rows well defined.
    return np.maximum(weights / weights.mean(), 1e-12)
