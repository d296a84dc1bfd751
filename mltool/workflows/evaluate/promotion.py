"""A new model against an old one on the same rows, and whether it takes the live one's place."""

import math
import os
from collections.abc import Callable
from pathlib import Path
from typing import Literal

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from mltool.core.arrays import Floats
from mltool.core.errors import DataError, MltoolError, UsageError, quoted
from mltool.core.listener import Listener
from mltool.core.run import Run
from mltool.core.text import folded, matching_name
from mltool.features.schema import Schema
from mltool.features.target import Target
from mltool.models.file import ModelFile
from mltool.models.supervised import SupervisedModel
from mltool.tables.output import Output, writing
from mltool.tables.table import Table
from mltool.validation.intervals import bootstrap
from mltool.validation.metrics import METRICS, Measure, classification_measure
from mltool.workflows.shared.answers import KEY_ADVICE, Answers, read_answers
from mltool.workflows.shared.assessment import Scores, measure_of, scores_of
from mltool.workflows.shared.requirements import Outcome


class Rivals(Struct, frozen=True):
    against: str | None = None
    require_better: bool = False
    live: str | None = None  # The file to promote to, which need not exist yet.
    files: dict[str, ModelFile] = {}

    @classmethod
    def read(cls, against: str | None, require_better: bool = False, live: str | None = None) -> "Rivals":
        paths = (path for path in (against, live) if path and (path != live or os.path.exists(path)))
        return cls(against, require_better, live, {path: ModelFile(path) for path in dict.fromkeys(paths)})


class Comparison(Struct, frozen=True):
    model: str
    metric: str
    verdict: Literal["better", "unclear", "worse"]  # Of the new model.
    gain: float | None  # In that metric, counted so that more is better.
    metrics: Scores  # Of the old model.
    differences: Scores  # New less old.
    intervals: dict[str, tuple[float, float] | None]  # Of the differences.


class Promotion(Struct, frozen=True):
    path: str
    promoted: bool
    reason: str


class Contest:
    """The old models, loaded and checked before any row is read."""

    def __init__(self, model: SupervisedModel, rivals: Rivals) -> None:
        if rivals.require_better and not (rivals.against or rivals.live):
            raise UsageError("--require-better needs --against OLD_MODEL or --promote PATH")
        self._target, self._rivals = model.target, rivals
        self._old = {path: SupervisedModel.load(file) for path, file in rivals.files.items()}
        for path, old in self._old.items():
            if not matching_name(old.target.name, [model.target.name]) or old.target.task != model.target.task:
                ours, theirs = (f"{quoted(one.name)} by {one.task}" for one in (model.target, old.target))
                raise DataError(f"{path} predicts {theirs} and the new model {ours}, so they cannot be compared")

    def refuse_seen_rows(self, answers: Answers, model: str = "the new model") -> None:
        if answers.share_seen:
            raise DataError(
                f"about {answers.share_seen:.0%} of these rows trained {model}, so they cannot judge it. {KEY_ADVICE}"
            )

    def decide(
        self,
        answers: Answers,
        open_table: Callable[[Schema], Table],
        metric: str,
        threshold: float | None,
        outcomes: list[Outcome],
        run: Run,
    ) -> tuple[Comparison | None, Promotion | None, list[Outcome]]:
        """The outcomes come back with that of `--require-better`."""
        new, found = measure_of(self._target, answers.y, answers.predictions, threshold), {}
        for path, model in self._old.items():
            old = _measure_like(
                self._target, model.target, self._old_answers(path, open_table, answers, run), threshold
            )
            found[path] = _compare(self._target, path, new, old, metric, len(answers.y), run)
            if found[path].gain is None:
                run.listener.caution(
                    f"{metric} is undefined on these rows, so they cannot rank the new model and {path}"
                )
        shown, live = next(iter(found.values()), None), self._rivals.live
        if shown and self._rivals.require_better:
            figures = {f"the gain in {metric}": shown.gain}
            outcomes = [*outcomes, Outcome(f"clearly better than {shown.model}", shown.verdict == "better", figures)]
        return shown, Promotion(live, *_verdict(found.get(live), outcomes)) if live else None, outcomes

    def _old_answers(self, path: str, open_table: Callable[[Schema], Table], new: Answers, run: Run) -> Answers:
        """What is odd only to the old model is no fault of the data, and must not stop its replacement."""
        model, aside = self._old[path], Listener()
        try:
            answers = read_answers(model, open_table(model.schema), replace(run, listener=aside))
        except DataError as error:
            raise DataError(f"for {path}: {error}") from None
        self.refuse_seen_rows(answers, path)
        if not np.array_equal(answers.rows, new.rows):
            raise DataError(f"{path} and the new model disagree on which rows have a target. Choose them with --where.")
        for warning in (warning for warning in aside.warnings if warning not in run.listener.warnings):
            run.listener.note(f"for {path}: {warning}")
        return answers


def _measure_like(new: Target, old: Target, answers: Answers, threshold: float | None) -> Measure:
    """The old model's measure, with the new one's positive class, since the rarer class may have changed."""
    labels = list(map(folded, old.labels))
    if new.positive is None or folded(new.positive) not in labels:
        return measure_of(replace(old, positive=None), answers.y, answers.predictions, None)
    positive = labels.index(folded(new.positive))
    deciding = replace(old, positive=old.labels[positive]) if threshold is not None and len(labels) == 2 else old
    decided = deciding.decide(answers.predictions, threshold)
    return classification_measure(answers.y.astype(np.int64), answers.predictions, decided, positive)


def _compare(target: Target, path: str, new: Measure, old: Measure, metric: str, rows: int, run: Run) -> Comparison:
    def paired(weights: Floats) -> dict[str, Floats]:
        """Both models face each resampling, so the noise that they share cancels."""
        ours, theirs = new(weights), old(weights)
        return {name: ours[name] - theirs[name] for name in METRICS[target.task]}

    differences, bounds = scores_of(target, paired, rows), bootstrap(paired, rows, run.child("paired"))
    sign, difference = 1 if METRICS[target.task][metric].higher_is_better else -1, differences[metric]
    least, most = sorted(sign * bound for bound in bounds[metric])
    return Comparison(
        model=path,
        metric=metric,
        verdict="unclear" if difference is None else "better" if least > 0 else "worse" if most < 0 else "unclear",
        gain=None if difference is None else sign * difference + 0.0,
        metrics=scores_of(target, old, rows),
        differences=differences,
        intervals={
            name: None if differences[name] is None or math.isnan(pair[0]) else pair for name, pair in bounds.items()
        },
    )


def _verdict(live: Comparison | None, outcomes: list[Outcome]) -> tuple[bool, str]:
    if not all(outcome.met for outcome in outcomes):
        return False, "a requirement is not met"
    if live is None:
        return True, "there was no model there"
    if live.gain is None:
        return False, f"{live.metric} is undefined on these rows"
    return live.gain >= 0, f"the new model's {live.metric} is {'no ' * (live.gain >= 0)}worse"


def promote(file: ModelFile, live: Output) -> None:
    """The very bytes that were judged take the live file's place, in one step."""
    with writing([live]) as [copy], Path(file.path).open("rb") as source:
        copy.write(source.read())
        now = os.fstat(source.fileno())
        if not os.path.samestat(now, file.identity) or now.st_mtime_ns != file.identity.st_mtime_ns:
            raise MltoolError(f"{file.path} changed while it was being judged, so it was not promoted")
        copy.flush()
        os.fsync(copy.fileno())
