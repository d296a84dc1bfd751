"""A model's predictions beside the truth, for the rows of a table that have it."""

import shlex
from collections.abc import Sequence
from difflib import get_close_matches
from typing import NamedTuple

import numpy as np

from mltool.core import spool
from mltool.core.arrays import Floats, Hashes, Ints
from mltool.core.dataset import Column
from mltool.core.errors import DataError, counted, listed, quoted
from mltool.core.run import Run
from mltool.features.target import Target, Truth, look_for_labels
from mltool.models.fingerprint import row_hashes
from mltool.models.supervised import SupervisedModel
from mltool.tables.batch import Batch
from mltool.tables.cells.cells import Cells, Oddity
from mltool.tables.intake import Intake
from mltool.tables.limits import MAX_CLASSES
from mltool.tables.loading import Gathering
from mltool.tables.table import Table
from mltool.workflows.shared.oddities import OddityTally
from mltool.workflows.shared.scoring import score_batches

METRIC_COPIES = 10  # The terms and orders that the metrics and their intervals keep, against the answers' own size.
KEY_ADVICE = "`split --key` keeps a row in its part as a file grows."


class Answers(NamedTuple):
    y: Floats
    predictions: Floats
    new_labels: list[str]  # Those that the model never saw. In `y` they are numbered after its own.
    rows: Ints  # Which of the table's rows these are.
    share_seen: float  # In training.
    kept: list[Cells]

    def warn_if_seen(self, run: Run) -> None:
        if self.share_seen:
            run.listener.warn(
                f"about {self.share_seen:.0%} of these rows trained the model, so the score is optimistic. {KEY_ADVICE}"
            )


def read_answers(model: SupervisedModel, table: Table, run: Run, keep: Sequence[str] = ()) -> Answers:
    target, name, keep = model.target, table.column(model.target.name), table.columns(keep)

    def with_truth(batch: Batch, features: list[Column], said: Floats) -> tuple[Truth, Floats, Hashes, list[Cells]]:
        look_for_labels(labels := table.cells(batch, name), table.options.relabel, run.listener)
        truth = target.read(labels, table.options.relabel)
        return truth, said, row_hashes(features, truth.y), [table.cells(batch, column) for column in keep]

    truths, predictions, hashes, kept = _Truths(target), spool.Pile(), spool.Pile(), [Gathering() for _ in keep]
    intake = Intake(table.label, run, copies=METRIC_COPIES)
    for truth, said, hashed, cells in score_batches(model, table, with_truth, run, keep):
        intake.add(len(said), truth.y.nbytes + said.nbytes + sum(one.values.nbytes for one in cells))
        truths.add(truth)
        predictions.add(said)
        hashes.add(hashed)
        for column, piece in zip(kept, cells, strict=True):
            column.add(piece)
    y, new_labels, oddities = truths.whole()
    OddityTally(oddities).report(run.listener)
    if not len(rows := spool.kept(np.flatnonzero(~np.isnan(y)))):
        raise DataError(f"{table.label} has no rows" + f" with a value for {quoted(name)}" * bool(len(y)))
    if len(rows) < len(y):
        run.listener.warn(f"left out {counted(len(y) - len(rows), 'row')} with no {quoted(name)}")
    if new_labels:
        _report_new_labels(y[rows], new_labels, target, run)
    share_seen, scored = model.fingerprint.share_seen(hashes.whole()), rows if len(rows) < len(y) else slice(None)
    columns = [column.whole().take(rows).kept() for column in kept]
    return Answers(
        spool.taken(y, scored), spool.taken(predictions.whole(), scored), new_labels, rows, share_seen, columns
    )


class _Truths:
    """Each batch numbers its new labels in its own way."""

    def __init__(self, target: Target) -> None:
        self._classes, self._y = len(target.labels), spool.Pile()
        self._numbers: dict[str, int] = {}
        self._oddities: list[Oddity] = []

    def add(self, truth: Truth) -> None:
        self._renumber(truth.y, [self._numbers.setdefault(label, len(self._numbers)) for label in truth.new_labels])
        self._y.add(truth.y)
        self._oddities += truth.oddities

    def whole(self) -> Truth:
        y, ranks = self._y.whole(), {label: rank for rank, label in enumerate(sorted(self._numbers))}
        self._renumber(y, [ranks[label] for label in self._numbers])
        return Truth(y, list(ranks), self._oddities)

    def _renumber(self, y: Floats, numbers: list[int]) -> None:
        if numbers:
            is_new = y >= self._classes
            y[is_new] = self._classes + np.array(numbers)[y[is_new].astype(np.int64) - self._classes]


def _report_new_labels(y: Floats, new_labels: list[str], target: Target, run: Run) -> None:
    rows = int((y >= len(target.labels)).sum())
    guesses = [(label, get_close_matches(label, target.labels, n=1, cutoff=0.5)) for label in new_labels[:6]]
    mend = " ".join(f"--relabel {shlex.quote(f'{old}={new[0]}')}" for old, new in guesses if new) or "--relabel OLD=NEW"
    if rows == len(y) or len(new_labels) > MAX_CLASSES:
        raise DataError(
            f"the model knows the labels {listed(target.labels)}, but these rows have {listed(new_labels)}. Use {mend}"
        )
    run.listener.warn(
        f"{counted(rows, 'row')} with labels that the model never saw count as errors: "
        f"{listed(new_labels)}. If they are other spellings, use {mend}"
    )
