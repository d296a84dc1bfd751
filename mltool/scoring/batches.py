"""A saved model applied to a table batch by batch, which `predict` and `evaluate` share."""

from collections.abc import Callable, Collection, Iterator
from functools import cache

import numpy as np
from msgspec.structs import replace

from mltool.columns.cell_problems import CellProblemCounts
from mltool.columns.schema import Schema, SchemaReader
from mltool.core.arrays import Floats
from mltool.interfaces.dataset import Column, Words
from mltool.modelfile.file import ModelFile
from mltool.modelfile.profile import ColumnProfile, missing_mask
from mltool.modelfile.several import SeveralTargets
from mltool.modelfile.supervised import SupervisedModel
from mltool.modelfile.trained import TrainedModel
from mltool.modelfile.unsupervised import UnsupervisedModel
from mltool.options.reading import ReadOptions
from mltool.runtime.parallel import Result
from mltool.runtime.run import Run
from mltool.tables.batch import Batch
from mltool.tables.cells.cells import CellProblem
from mltool.tables.files import InputFile, input_files
from mltool.tables.table import Table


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
    reader, tally = SchemaReader(model.schema, table), CellProblemCounts()
    profiles = dict(zip(model.schema.features, model.profile, strict=True))
    pooled = {name for name, profile in profiles.items() if profile.counts is not None and profile.rare}

    def read(batch: Batch) -> tuple[Result, int, list[CellProblem]]:
        columns, problems = reader.read(batch)
        explained = {oddity.column for oddity in problems} - pooled
        for column in columns:
            never_had_gaps = not profiles[column.name].gaps and not isinstance(column, Words)
            if never_had_gaps and column.name not in explained and len(gaps := np.flatnonzero(missing_mask(column))):
                problems.append(CellProblem("gap", column.name, len(gaps), "", batch.origin.place(gaps[0])))
        return finish(batch, columns), len(batch), problems

    rows = 0
    for result, length, problems in table.map(read, run, as_floats=reader.number_columns - set(as_typed)):
        rows += length
        tally.add(problems)
        yield result
    routine = [name for name, one in profiles.items() if _is_routine(one, tally.unseen_rows(name), rows / model.rows)]
    tally.report(run.listener, expected=routine, pooled=pooled)


def _is_routine(profile: ColumnProfile, unseen: int, relative_size: float) -> bool:
    """Whether so many rows with a category that is not stored are usual, in a table of that size beside training's."""
    usual = profile.unseen_rows() * relative_size
    return profile.expects_new_categories() or (bool(profile.rare) and unseen <= 2 + 4 * usual)
