"""From a raw table to the dataset that a supervised learner trains on."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from mltool.columns.cell_problems import CellProblemCounts
from mltool.columns.probing import probe_column
from mltool.columns.schema import Schema
from mltool.columns.target import Target, TargetOptions, infer_target, refuse_counts_as_classes, relabelled
from mltool.core.arrays import Floats, Hashes, Ints
from mltool.core.errors import DataError, UsageError, counted, quoted
from mltool.core.loss import RegressionLoss
from mltool.core.option_names import option
from mltool.inspection.leakage import Leak, find_leaks
from mltool.interfaces.dataset import Column, Dataset, Task
from mltool.modelfile.fingerprint import BloomFilter, row_hashes
from mltool.modelfile.provenance import checksum_of_data
from mltool.options.learning import LearningOptions
from mltool.preparation import independence
from mltool.preparation.columns import ColumnPlan, Ignored
from mltool.preparation.hashing import table_hashes
from mltool.preparation.independence import Holdout, Independence, ProbeSample
from mltool.runtime import spill
from mltool.runtime.run import Run
from mltool.scoring.assessment import ScoredRows
from mltool.scoring.leakage_gate import leak_message, unallowed
from mltool.tables import keys
from mltool.tables.cells.cells import Cells
from mltool.tables.loading import load
from mltool.tables.memory_budget import NOT_OUT_OF_CORE
from mltool.tables.sampling import RowSample
from mltool.tables.table import Table


class Prepared(NamedTuple):
    dataset: Dataset
    truth: Floats  # The target in the user's own units; the dataset may hold its logarithm.
    target: Target
    schema: Schema
    ignored: list[Ignored]
    weight_column: str | None
    weights: Floats | None  # As the user gave them; the dataset's may include class weights.
    hashes: Hashes  # Of each row's features and target.
    holdout: Holdout
    helpful_entity: tuple[list[str], Ints] | None
    entities: BloomFilter | None
    leaks: list[Leak]

    def fitted_to(self, loss: RegressionLoss | None) -> "Prepared":
        """With a target that is judged by this loss, against the best constant under it."""
        if loss is None or self.target.labels:
            return self
        return self._replace(target=replace(self.target, loss=loss).with_baseline(self.truth, self.weights))

    def checksum(self) -> str:
        """Of all that the model learns from."""
        dataset = self.dataset
        unlabelled = None if dataset.whole is None else row_hashes(dataset.whole.columns, dataset.whole.y)
        arrays = (self.hashes, unlabelled, self.weights, dataset.groups, dataset.times)
        return checksum_of_data(self.schema.columns, self.target.labels, *arrays)

    def scored(self, rows: Ints, predictions: Floats, groups: Ints | None = None) -> ScoredRows:
        """Predictions for some of the rows, in the user's units, beside their truth and weights."""
        weights = None if self.weights is None else spill.take(self.weights, rows)
        return ScoredRows(
            rows=rows, y=spill.take(self.truth, rows), predictions=predictions, weights=weights, groups=groups
        )


class _Rows(NamedTuple):
    """The loaded cells of the rows that are still in use."""

    cells: dict[str, Cells]
    numbers: Ints  # In the table, from 1.

    def take(self, rows: Ints) -> "_Rows":
        cells = {name: column.take(rows).spilled() for name, column in self.cells.items()}
        return _Rows(cells, spill.take(self.numbers, rows))


def prepare(
    table: Table,
    options: LearningOptions,
    run: Run,
    *,
    keep_unlabelled: bool = False,
    keep_constant_columns: bool = False,
    implies_regression: bool = False,
    obstacle: str | None = NOT_OUT_OF_CORE,
) -> Prepared:
    """Read and type a table with one target, decide which rows are independent, and look for target leakage.

    `obstacle` says why the job cannot go on out of core, if it cannot.
    """
    [name] = table.columns(options.target)
    weight, group, time = (column and table.column(column) for column in (options.weight, options.group, options.time))
    if name in (weight, group, time):
        raise UsageError(f"the target {quoted(name)} cannot also be the weight, group or time")
    table.columns(column for column in options.allow_leak if column not in options.columns.derive)
    roles = {column: role for column, role in ((weight, option("weight")), (group, option("group"))) if column}
    plan = ColumnPlan(table, options.columns, roles, name, keep_constant_columns=keep_constant_columns)
    needed = dict.fromkeys(filter(None, [*plan.needed, name, weight, group, time]))
    is_inferred = not (group or time or options.independent_rows)
    unused = RowSample(len(table.names), [column for column in table.names if is_inferred and column not in needed])
    cells = load(table, list(needed), run, [name, group] if group else [name], obstacle, unused)
    if not (row_count := len(cells[name])):
        raise DataError(f"{table.label} has no rows" + f" that meet {option('where')}" * bool(table.options.where))
    rows = _Rows(cells, spill.keep(np.arange(1, row_count + 1)))
    del cells
    if weight:
        rows = _without_weightless(rows, weight, table)

    task = Task(options.task) if options.task else None
    wanted = TargetOptions(
        task=task, positive=options.positive, log=options.log_target, implies_regression=implies_regression
    )
    target, y = _target(rows.cells[name], table, wanted, run)
    labelled = spill.keep(np.flatnonzero(~np.isnan(y)))
    if len(labelled) < len(y) and not keep_unlabelled:
        count, first = len(y) - len(labelled), rows.cells[name].place(int(np.isnan(y).argmax()))
        run.listener.warn(f"left out {counted(count, 'row')} with no {quoted(name)}, first at {first}")
        y, rows, labelled = spill.take(y, labelled), rows.take(labelled), spill.keep(np.arange(len(labelled)))
    weights = None
    if weight:
        weights = spill.keep(keys.weights_of(rows.cells[weight].take(labelled), table.types.get(weight)))
        target = target.with_baseline(y[labelled], weights)

    features = plan.build(rows.cells, len(y), run, target=Dataset([], y, len(target.labels)))
    dataset = Dataset(
        columns=features.columns,
        y=spill.keep(target.transform_y(y)),
        classes=len(target.labels),
        weights=_fitting_weights(weights, y, target, options.class_weight is not None),
        row_numbers=rows.numbers,
        labels=target.labels,
        positive=target.positive_class,
    )
    hashes = table_hashes(dataset, y, run)
    if group:
        found = Independence(independence.given_holdout("group", group), spill.keep(keys.groups_of(rows.cells[group])))
    elif time:
        times = spill.keep(keys.times_of(rows.cells[time], table.types.get(time)))
        found = Independence(independence.given_holdout("time", time), times=times)
    elif options.independent_rows:
        found = Independence(independence.INDEPENDENT_ROWS)
    else:
        loaded = {column: rows.cells[column] for column in plan.needed}
        found = _inferred(table, replace(dataset, y=y), hashes, loaded, unused, row_count, run)
        del loaded
    del rows
    dataset, entity = replace(dataset, groups=found.groups, times=found.times), found.helpful_entity
    if len(labelled) < len(y):  # Folds, scores and baselines see only the labelled rows.
        y, hashes, dataset = y[labelled], hashes[labelled], replace(dataset.take(labelled), whole=dataset)
        entity = entity and (entity[0], entity[1][labelled])

    leaks = unallowed(find_leaks(replace(dataset, y=y), run), [*options.allow_leak, *filter(None, [time])])
    if leaks:
        run.listener.warn(f"{leak_message(leaks)}.")
    return Prepared(
        dataset=dataset,
        truth=y,
        target=target,
        schema=features.schema,
        ignored=features.ignored,
        weight_column=weight,
        weights=weights,
        hashes=hashes,
        holdout=found.holdout,
        helpful_entity=entity,
        entities=found.entities,
        leaks=leaks,
    )


def _without_weightless(rows: _Rows, weight: str, table: Table) -> _Rows:
    """A row of weight zero is absent: it has no say even in the columns' types and the classes."""
    has_weight = ~keys.are_weightless(rows.cells[weight], table.types.get(weight))
    if not has_weight.any():
        raise DataError("every weight is zero")
    return rows if has_weight.all() else rows.take(np.flatnonzero(has_weight))


def _target(cells: Cells, table: Table, options: TargetOptions, run: Run) -> tuple[Target, Floats]:
    given_type = table.types.get(cells.name)
    labels = relabelled(cells, table.options.relabel, run.listener)
    target, truth = infer_target(labels, given_type, table.options.relabel, options)
    if not (options.task or given_type):
        refuse_counts_as_classes(target)
    CellProblemCounts(truth.problems).report(run.listener)
    cells.forget()
    return target, spill.keep(truth.y)


def _inferred(
    table: Table,
    dataset: Dataset,
    hashes: Hashes,
    loaded: Mapping[str, Cells],
    unused: RowSample,
    table_rows: int,
    run: Run,
) -> Independence:
    """Of the columns that were not loaded, only one that proves to be the entity or the time is read in full."""
    assert dataset.row_numbers is not None
    in_table, features = dataset.row_numbers, {column.name: column for column in dataset.columns}
    sampled = unused.rows(table_rows) + 1
    rows = np.minimum(np.searchsorted(in_table, sampled), len(dataset) - 1)
    rows = rows[in_table[rows] == sampled]
    set_aside = [one.take(rows) for name, one in loaded.items() if name not in features]
    cells = [*set_aside, *unused.cells(in_table[rows] - 1)]
    others = [column for one in cells if (column := probe_column(one, table.types.get(one.name)))]

    def whole(name: str) -> Column | None:
        if name not in table.names:  # It is derived.
            return features[name]
        own = loaded[name] if name in loaded else load(table, [name], run, obstacle=None)[name].take(in_table - 1)
        return probe_column(own, table.types.get(name))

    sample = ProbeSample(
        rows, [column.take(rows) for column in dataset.columns], others, dataset.y[rows], dataset.classes
    )
    return independence.infer_independence(sample, hashes, whole)


def _fitting_weights(given: Floats | None, y: Floats, target: Target, balance: bool) -> Floats | None:
    """With a mean of one, so that penalties mean the same in any unit. A row with no target is an average one."""
    if given is None and not balance:
        return None
    is_labelled = ~np.isnan(y)
    own = np.ones(np.count_nonzero(is_labelled)) if given is None else given
    if balance:
        if not target.labels:
            raise UsageError(f"{option('class_weight')} is for classification")
        classes = y[is_labelled].astype(np.int64)
        own = own / np.bincount(classes, own)[classes]
    weights = np.ones(len(y))
    weights[is_labelled] = np.maximum(own / own.mean(), 1e-12)  # Smaller ones could round to nothing.
    return spill.keep(weights)
