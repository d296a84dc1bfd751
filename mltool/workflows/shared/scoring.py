"""A saved model applied to a table batch by batch, which `predict` and `evaluate` share."""

from collections.abc import Callable, Collection, Iterator
from functools import cache

import numpy as np
from msgspec.structs import replace

from mltool.core.arrays import Floats
from mltool.core.dataset import Column, Words
from mltool.core.parallel import Result
from mltool.core.run import Run
from mltool.features.schema import Schema, SchemaReader
from mltool.models.file import ModelFile
from mltool.models.profile import ColumnProfile, gaps_of
from mltool.models.several import SeveralTargets
from mltool.models.supervised import SupervisedModel
from mltool.models.trained import TrainedModel
from mltool.models.unsupervised import UnsupervisedModel
from mltool.tables.batch import Batch
from mltool.tables.cells.cells import Oddity
from mltool.tables.files import InputFile, input_files
from mltool.tables.options import ReadOptions
from mltool.tables.table import Table
from mltool.workflows.shared.oddities import OddityTally


def open_for(schema: Schema, data: str, options: ReadOptions, run: Run) -> Table:
    """A table to be read once, in the way that the training file was."""
    return Table.open(data, replace(options, like=schema.file), run, once=True)


def opener(data: str, options: ReadOptions, run: Run, once: bool) -> Callable[[Schema], Table]:
    """For several models, each of which reads the same files as it did its training file."""
    files: Callable[[], list[InputFile]] = cache(lambda: input_files(data, run, once))
    if run.cluster:  # A worker would look for them in another folder.
        files = files().copy
    return lambda schema: Table.of_files(files(), replace(options, like=schema.file), run)


def load_trained(file: ModelFile) -> SupervisedModel | UnsupervisedModel | SeveralTargets:
    return SeveralTargets.load(file) if file.kind == SeveralTargets.kind else load_single(file)


def load_single(file: ModelFile) -> SupervisedModel | UnsupervisedModel:
    return UnsupervisedModel.load(file) if file.kind == UnsupervisedModel.kind else SupervisedModel.load(file)


def score_batches(
    model: TrainedModel,
    table: Table,
    finish: Callable[[Batch, list[Column], Floats], Result],
    run: Run,
    as_typed: Collection[str] = (),
) -> Iterator[Result]:
    """`finish` gets each batch with its features and predictions."""
    return read_batches(
        model, table, lambda batch, columns: finish(batch, columns, model.predict(columns, len(batch))), run, as_typed
    )


def read_batches(
    model: TrainedModel,
    table: Table,
    finish: Callable[[Batch, list[Column]], Result],
    run: Run,
    as_typed: Collection[str] = (),
) -> Iterator[Result]:
    """`finish` gets each batch with its features, on a worker thread. Warnings come at the end."""
    reader, tally = SchemaReader(model.schema, table), OddityTally()
    profiles = dict(zip(model.schema.features, model.profile, strict=True))
    pooled = {name for name, profile in profiles.items() if profile.counts is not None and profile.rare}

    def read(batch: Batch) -> tuple[Result, int, list[Oddity]]:
        columns, oddities = reader.read(batch)
        explained = {oddity.column for oddity in oddities} - pooled
        for column in columns:
            never_had_gaps = not profiles[column.name].gaps and not isinstance(column, Words)
            if never_had_gaps and column.name not in explained and len(gaps := np.flatnonzero(gaps_of(column))):
                oddities.append(Oddity("gap", column.name, len(gaps), "", batch.origin.place(gaps[0])))
        return finish(batch, columns), len(batch), oddities

    rows = 0
    for result, length, oddities in table.map(read, run, as_floats=reader.number_columns - set(as_typed)):
        rows += length
        tally.add(oddities)
        yield result
    routine = [name for name, one in profiles.items() if _is_routine(one, tally.unseen_rows(name), rows / model.rows)]
    tally.report(run.listener, expected=routine, pooled=pooled)


def _is_routine(profile: ColumnProfile, unseen: int, relative_size: float) -> bool:
    """Whether so many rows with a category that is not stored are usual, in a table of that size beside training's."""
    usual = profile.unseen_rows() * relative_size
    return profile.expects_new_categories() or (bool(profile.rare) and unseen <= 2 + 4 * usual)
