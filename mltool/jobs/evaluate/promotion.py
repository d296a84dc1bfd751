"""A new model against an old one on the same rows, and whether it takes the live one's place."""

import math
import os
from collections.abc import Callable
from pathlib import Path

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from mltool.columns.schema import Schema
from mltool.columns.target import Target
from mltool.core.arrays import Floats
from mltool.core.errors import DataError, MltoolError, UsageError, quoted
from mltool.core.option_names import option
from mltool.core.text import folded, matching_name
from mltool.modelfile.file import ModelFile
from mltool.modelfile.stored import StoredModel
from mltool.modelfile.supervised import SupervisedModel
from mltool.options.evaluate import EvaluateOptions
from mltool.runtime.listener import Listener
from mltool.runtime.run import Run
from mltool.scoring.assessment import Scores, Verdict, main_loss, measure_of, metrics_of, scores_of, verdict_of
from mltool.scoring.labelled_rows import KEY_ADVICE, LabelledRows, predict_labelled_rows
from mltool.scoring.requirements import RequirementOutcome
from mltool.tables.output import Output, writing
from mltool.tables.table import Table
from mltool.validation.confidence_intervals import bootstrap
from mltool.validation.metrics import Measure, classification_measure, weighted

ENOUGH_ROWS = 0.9  # As a share of the distinct rows that the live model learned from.
LOSS_MARGIN = 0.02  # A model that learned from fewer must prove that its loss is not this much higher.


class OldModels(Struct, frozen=True):
    against: str | None = None
    require_better: bool = False
    live: str | None = None  # The file to promote to, which need not exist yet.
    files: dict[str, ModelFile] = {}

    @classmethod
    def read(cls, options: EvaluateOptions) -> "OldModels":
        against, live = options.against, options.promote
        paths = (path for path in (against, live) if path and (path != live or os.path.exists(path)))
        return cls(against, options.require_better, live, {path: ModelFile(path) for path in dict.fromkeys(paths)})


class Comparison(Struct, frozen=True):
    model: str
    metric: str
    verdict: Verdict  # Of the new model.
    gain: float | None  # In that metric, counted so that more is better.
    metrics: Scores  # Of the old model.
    differences: Scores  # New less old.
    intervals: dict[str, tuple[float, float] | None]  # Of the differences.


class Promotion(Struct, frozen=True):
    path: str
    promoted: bool
    reason: str


class Challenge:
    """The old models, loaded and checked before any row is read."""

    def __init__(self, model: SupervisedModel, rivals: OldModels) -> None:
        if rivals.require_better and not (rivals.against or rivals.live):
            raise UsageError(
                f"{option('require_better')} needs {option('against', 'OLD_MODEL')} or {option('promote', 'PATH')}"
            )
        self._model, self._target, self._rivals = model, model.target, rivals
        self._old = {path: SupervisedModel.load(file) for path, file in rivals.files.items()}
        for path, old in self._old.items():
            if not matching_name(old.target.name, [model.target.name]) or old.target.task != model.target.task:
                ours, theirs = (f"{quoted(one.name)} by {one.task}" for one in (model.target, old.target))
                raise DataError(f"{path} predicts {theirs} and the new model {ours}, so they cannot be compared")

    def refuse_seen_rows(self, answers: LabelledRows, model: str = "the new model") -> None:
        if answers.share_seen:
            raise DataError(
                f"about {answers.share_seen:.0%} of these rows trained {model}, so they cannot judge it. {KEY_ADVICE}"
            )

    def decide(
        self,
        answers: LabelledRows,
        open_table: Callable[[Schema], Table],
        metric: str,
        threshold: float | None,
        outcomes: list[RequirementOutcome],
        run: Run,
    ) -> tuple[Comparison | None, Promotion | None, list[RequirementOutcome]]:
        """The outcomes come back with that of `--require-better`."""
        new, found = measure_of(self._target, answers, threshold), {}
        for path, model in self._old.items():
            old = _measure_like(
                self._target, model.target, self._old_answers(path, open_table, answers, run), threshold
            )
            found[path] = _compare(self._model, answers, path, new, old, metric, run)
            if found[path].gain is None:
                run.listener.caution(
                    f"{metric} is undefined on these rows, so they cannot rank the new model and {path}"
                )
        shown, live = next(iter(found.values()), None), self._rivals.live
        if shown and self._rivals.require_better:
            figures = {f"the gain in {metric}": shown.gain}
            outcomes = [
                *outcomes,
                RequirementOutcome(f"clearly better than {shown.model}", shown.verdict == "better", figures),
            ]
        return shown, self._promotion(live, found.get(live), outcomes, run) if live else None, outcomes

    def _promotion(self, path: str, live: Comparison | None, outcomes: list[RequirementOutcome], run: Run) -> Promotion:
        if self._model.leaks:
            return Promotion(path, promoted=False, reason="the new model has target leakage")
        if not all(outcome.met for outcome in outcomes):
            return Promotion(path, promoted=False, reason="a requirement is not met")
        if live is None:
            return Promotion(path, promoted=True, reason="there was no model there")
        if live.gain is None:
            return Promotion(path, promoted=False, reason=f"{live.metric} is undefined on these rows")
        if live.gain < 0:
            return Promotion(path, promoted=False, reason=f"the new model's {live.metric} is worse")
        if doubt := self._want_of_evidence(live):
            run.listener.caution(f"not promoted to {path}: {doubt}. Check the export, or evaluate on more rows.")
            return Promotion(path, promoted=False, reason=doubt)
        return Promotion(path, promoted=True, reason=f"the new model's {live.metric} is no worse")

    def _want_of_evidence(self, live: Comparison) -> str | None:
        """Why a score that is no worse could be luck, as that of a model from a cut-off export can be."""
        new_rows, old_rows = (one.fingerprint.distinct_rows for one in (self._model, self._old[live.model]))
        loss = main_loss(self._target)
        rise, old_loss = live.intervals[loss], live.metrics[loss]
        if new_rows >= ENOUGH_ROWS * old_rows or (rise and old_loss is not None and rise[1] <= LOSS_MARGIN * old_loss):
            return None
        return (
            f"the new model learned from {new_rows:,} distinct rows and the live one from {old_rows:,}, "
            f"and these rows cannot rule out that its {loss} is {LOSS_MARGIN:.0%} higher"
        )

    def _old_answers(
        self, path: str, open_table: Callable[[Schema], Table], new: LabelledRows, run: Run
    ) -> LabelledRows:
        """What is odd only to the old model is no fault of the data, and must not stop its replacement."""
        model, aside = self._old[path], Listener()
        try:
            answers = predict_labelled_rows(
                model, open_table(model.schema), replace(run, listener=aside), weight=new.weight_column
            )
        except DataError as error:
            raise DataError(f"for {path}: {error}") from None
        self.refuse_seen_rows(answers, path)
        if not np.array_equal(answers.rows, new.rows):
            raise DataError(
                f"{path} and the new model disagree on which rows have a target. Choose them with {option('where')}."
            )
        for warning in (warning for warning in aside.warnings if warning not in run.listener.warnings):
            run.listener.note(f"for {path}: {warning}")
        return answers


def _measure_like(new: Target, old: Target, answers: LabelledRows, threshold: float | None) -> Measure:
    """The old model's measure, with the new one's positive class and loss, so that both are judged alike."""
    labels = list(map(folded, old.labels))
    if new.positive is None or folded(new.positive) not in labels:
        return measure_of(replace(old, positive=None, loss=new.loss), answers)
    positive = labels.index(folded(new.positive))
    deciding = replace(old, positive=old.labels[positive]) if threshold is not None and len(labels) == 2 else old
    decided = deciding.decide(answers.predictions, threshold)
    measure = classification_measure(answers.y.astype(np.int64), answers.predictions, decided, positive)
    return weighted(measure, answers.weights)


def _compare(
    model: SupervisedModel, answers: LabelledRows, path: str, new: Measure, old: Measure, metric: str, run: Run
) -> Comparison:
    target, rows, about = model.target, len(answers), metrics_of(model.target)

    def paired(weights: Floats) -> dict[str, Floats]:
        """Both models face each resampling, so the noise that they share cancels."""
        ours, theirs = new(weights), old(weights)
        return {name: ours[name] - theirs[name] for name in about}

    differences, bounds = scores_of(target, paired, rows), bootstrap(paired, rows, run.child("paired"), answers.groups)
    sign, difference = 1 if about[metric].higher_is_better else -1, differences[metric]
    least, most = sorted(sign * bound for bound in bounds[metric])
    return Comparison(
        model=path,
        metric=metric,
        verdict="unclear"
        if difference is None
        else verdict_of(target, answers, metric, (least, most), bool(model.leaks)),
        gain=None if difference is None else sign * difference + 0.0,
        metrics=scores_of(target, old, rows),
        differences=differences,
        intervals={
            name: None if differences[name] is None or math.isnan(pair[0]) else pair for name, pair in bounds.items()
        },
    )


def promote(stored: StoredModel, live: Output) -> None:
    """The very bytes that were judged take the live file's place, in one step."""
    if (file := stored.file) is None:
        stored.save(live)
        return
    with writing([live]) as [copy], Path(file.path).open("rb") as source:
        copy.write(source.read())
        now = os.fstat(source.fileno())
        if not os.path.samestat(now, file.identity) or now.st_mtime_ns != file.identity.st_mtime_ns:
            raise MltoolError(f"{file.path} changed while it was being judged, so it was not promoted")
