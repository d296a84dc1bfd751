"""`evaluate`: how good a saved model is on a table that has the answers."""

import shlex
from difflib import get_close_matches

import numpy as np
from msgspec import Struct

from mltool.core.arrays import Floats, Hashes
from mltool.core.dataset import Column, Task
from mltool.core.errors import DataError, counted, listed, quoted
from mltool.core.run import Run
from mltool.features.target import Target, Truth
from mltool.models.fingerprint import row_hashes
from mltool.models.supervised import SupervisedModel
from mltool.tables.batch import Batch
from mltool.tables.limits import MAX_CLASSES
from mltool.tables.table import Table
from mltool.validation.metrics import METRICS
from mltool.workflows.assessment import Assessment, assess
from mltool.workflows.oddities import OddityTally
from mltool.workflows.requirements import Outcome, Requirements
from mltool.workflows.scoring import score_batches


class EvaluateResult(Struct, frozen=True):
    task: Task
    target: str
    positive: str | None
    assessment: Assessment
    requirements: list[Outcome]


def evaluate(
    model: SupervisedModel, table: Table, requirements: Requirements, threshold: float | None, run: Run
) -> EvaluateResult:
    model.target.check_threshold(threshold)
    requirements.check_names([*METRICS[model.target.task], "rows"])
    assessment = assess_table(model, table, run, threshold)
    outcomes = judge(requirements, assessment, model.target, run)
    return EvaluateResult(model.target.task, model.target.name, model.target.positive, assessment, outcomes)


def judge(requirements: Requirements, assessment: Assessment, target: Target, run: Run) -> list[Outcome]:
    """The outcomes, with warnings where good-looking figures would mislead."""
    if target.positive is not None and assessment.metrics["precision"] is None:
        run.listener.caution(
            f"no row is predicted {quoted(target.positive)}. "
            "Give evaluate and predict a lower --threshold, or train with --class-weight balanced."
        )
    outcomes = requirements.judge({**assessment.metrics, "rows": assessment.rows})
    for outcome, idle in zip(outcomes, requirements.judge({**assessment.baseline, "rows": None}), strict=True):
        if idle.met:
            run.listener.caution(f"the baseline, which ignores every feature, also meets {quoted(outcome.expression)}")
    return outcomes


def assess_table(model: SupervisedModel, table: Table, run: Run, threshold: float | None = None) -> Assessment:
    y, predictions, new_labels = answers_in(model, table, run)
    return assess(model.target, y, predictions, run, threshold, new_labels)


def answers_in(model: SupervisedModel, table: Table, run: Run) -> tuple[Floats, Floats, list[str]]:
    """The truth and the predictions for each row that has a target, and the labels that the model never saw."""
    target, name = model.target, table.column(model.target.name)

    def with_truth(batch: Batch, features: list[Column], predictions: Floats) -> tuple[Truth, Floats, Hashes]:
        truth = target.read(table.cells(batch, name), table.options.relabel)
        return truth, predictions, row_hashes(features, truth.y)

    truths, predictions, hashes = zip(*score_batches(model, table, with_truth, run), strict=True)
    y, new_labels, oddities = _joined(truths, len(target.labels))
    OddityTally(oddities).report(run.listener)
    labelled = ~np.isnan(y)
    if not labelled.any():
        raise DataError(f"{table.label} has no rows" + f" with a value for {quoted(name)}" * bool(len(y)))
    if not labelled.all():
        run.listener.warn(f"left out {counted(int((~labelled).sum()), 'row')} with no {quoted(name)}")
    if new_labels:
        _report_new_labels(y[labelled], new_labels, target, run)
    if share := model.fingerprint.share_seen(np.concatenate(hashes)):
        run.listener.warn(
            f"about {share:.0%} of these rows trained the model, so the score is optimistic. "
            "`split --key` keeps a row in its part as a file grows."
        )
    return y[labelled], np.concatenate(predictions)[labelled], new_labels


def _joined(truths: tuple[Truth, ...], classes: int) -> Truth:
    """Each batch numbered its new labels in its own way."""
    labels = sorted({label for truth in truths for label in truth.new_labels})
    numbers = {label: classes + index for index, label in enumerate(labels)}
    for y, new_labels, _ in truths:
        if new_labels:
            is_new = y >= classes
            y[is_new] = np.array([numbers[label] for label in new_labels])[y[is_new].astype(np.int64) - classes]
    return Truth(
        np.concatenate([truth.y for truth in truths]), labels, [found for truth in truths for found in truth.oddities]
    )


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
