"""From a raw table to the dataset that a supervised learner trains on."""

from typing import NamedTuple

import numpy as np
from msgspec import Struct, field

from mltool.core.arrays import Floats
from mltool.core.dataset import Dataset
from mltool.core.errors import DataError, UsageError, counted, listed, quoted
from mltool.core.run import Run
from mltool.features.leaks import leaking_columns
from mltool.features.roles import names_repeating_things
from mltool.features.schema import Schema
from mltool.features.target import Target, TargetOptions, infer_target
from mltool.tables import keys
from mltool.tables.loading import load
from mltool.tables.table import Table
from mltool.workflows.columns import ColumnOptions, ColumnPlan, Ignored
from mltool.workflows.oddities import OddityTally


class DataOptions(Struct, frozen=True):
    target: str
    target_options: TargetOptions = field(default_factory=TargetOptions)
    columns: ColumnOptions = field(default_factory=ColumnOptions)
    weight: str | None = None
    balance_classes: bool = False
    group: str | None = None
    time: str | None = None


class Prepared(NamedTuple):
    dataset: Dataset
    truth: Floats  # The target in the user's own units; the dataset may hold its logarithm.
    target: Target
    schema: Schema
    ignored: list[Ignored]


def prepare(table: Table, options: DataOptions, run: Run) -> Prepared:
    if options.group and options.time:
        raise UsageError("--group and --time cannot both decide the folds. Choose one.")
    name = table.column(options.target)
    weight, group, time = (column and table.column(column) for column in (options.weight, options.group, options.time))
    if name in (weight, group, time):
        raise UsageError(f"the target {quoted(name)} cannot also be the weight, group or time")
    roles = {column: role for column, role in ((weight, "--weight"), (group, "--group")) if column}
    plan = ColumnPlan(table, options.columns, roles, name)
    needed = list(dict.fromkeys(filter(None, [*plan.needed, name, weight, group, time])))
    cells = load(table, needed, run, as_typed=[name, group] if group else [name])
    if not len(cells[name]):
        raise DataError(f"{table.label} has no rows" + " that meet --where" * bool(table.options.where))

    target, truth = infer_target(cells[name], table.types.get(name), table.options.relabel, options.target_options)
    OddityTally(truth.oddities).report(run.listener)
    y = truth.y
    if len(unlabelled := np.flatnonzero(np.isnan(y))):
        first = cells[name].place(unlabelled[0])
        run.listener.warn(f"left out {counted(len(unlabelled), 'row')} with no {quoted(name)}, first at {first}")
        labelled = np.flatnonzero(~np.isnan(y))
        y, cells = y[labelled], {column: found.take(labelled) for column, found in cells.items()}

    features = plan.build(cells, len(y), run)
    weights = keys.weights_of(cells[weight], table.types.get(weight)) if weight else None
    dataset = Dataset(
        features.columns,
        target.for_learning(y),
        len(target.labels),
        _scaled_weights(weights, y, target, options.balance_classes),
        keys.groups_of(cells[group]) if group else None,
        keys.times_of(cells[time], table.types.get(time)) if time else None,
        np.flatnonzero(~np.isnan(truth.y)) + 1,
    )
    _report_doubts(dataset, target, time, run)
    return Prepared(dataset, y, target, features.schema, features.ignored)


def _report_doubts(dataset: Dataset, target: Target, time: str | None, run: Run) -> None:
    if leaks := [name for name in leaking_columns(dataset) if name != time]:
        run.listener.warn(
            f"{listed(leaks)} gives the target away. If it will not be known at prediction, use --ignore."
        )
    if "NA" in target.labels and not all(map(str.isupper, target.labels)):
        run.listener.warn(f"'NA' was taken as a class of {quoted(target.name)}. If it is a gap, use --na NA.")
    if dataset.groups is None and (names := [one.name for one in dataset.columns if names_repeating_things(one)]):
        run.listener.note(f"{listed(names)} is a feature. If later rows will have new values of it, use --group.")


def _scaled_weights(weights: Floats | None, y: Floats, target: Target, balance: bool) -> Floats | None:
    """With a mean of one, so that penalties mean the same whatever unit the weights have."""
    if balance:
        if not target.labels:
            raise UsageError("--class-weight is for classification")
        classes = y.astype(np.int64)
        totals = np.bincount(classes, weights)
        weights = (1 if weights is None else weights) / np.where(totals > 0, totals, 1)[classes]
    if weights is None:
        return None
    if not weights.any():
        raise DataError("every weight is zero")
    # A trace of weight keeps a fold of weightless rows well defined.
    return np.maximum(weights / weights.mean(), 1e-12)
