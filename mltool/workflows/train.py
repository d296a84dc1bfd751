"""`train`: a model from every row, and an honest estimate of how good it is."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from msgspec import Struct, field
from msgspec.structs import replace

from mltool.algorithms.fitting import Fitted, cross_fit, fit
from mltool.algorithms.registry import load
from mltool.algorithms.settings import configured
from mltool.core.arrays import blocks, spread_sample
from mltool.core.dataset import Task
from mltool.core.errors import DataError, UsageError, quoted
from mltool.core.learner import Exhibit, Learner
from mltool.core.run import Run
from mltool.features.schema import Schema, SchemaReader
from mltool.models.fingerprint import Fingerprint, row_hashes
from mltool.models.profile import profile_of
from mltool.models.supervised import SupervisedModel
from mltool.tables.table import Table
from mltool.validation.folds import Fold, enough_folds, k_folds, most_folds
from mltool.validation.metrics import METRICS
from mltool.workflows.assessment import Assessment, Scores, assess, baseline_score, headline, score
from mltool.workflows.columns import Ignored
from mltool.workflows.evaluate import assess_table, judge
from mltool.workflows.preparation import DataOptions, Prepared, prepare
from mltool.workflows.requirements import Outcome, Requirements

ESTIMATE_ROWS = 1000  # Held-out rows for the estimate that `auto` and `--require` make unasked.
TRAINING_SCORE_ROWS = 10_000


class TrainOptions(Struct, frozen=True):
    data: DataOptions
    algorithm: str = "auto"
    settings: Mapping[str, object] = field(default_factory=dict)
    cv: int | None = None
    repeats: int = 1
    require: list[str] = field(default_factory=list)


class Feature(Struct, frozen=True):
    name: str
    kind: str


class TrainResult(Struct, frozen=True):
    algorithm: str
    settings: Learner
    task: Task
    target: str
    labels: list[str]
    positive: str | None
    rows: int
    features: list[Feature]
    ignored: list[Ignored]
    validation: str | None  # How the held-out rows were chosen.
    held_out: Assessment | None
    headline: list[str]
    training_rows_scored: int
    training_metrics: Scores
    training_baseline: Scores
    exhibits: list[Exhibit]
    requirements: list[Outcome]


class Training:
    """The options, checked before any data is read."""

    def __init__(self, options: TrainOptions, validation: Callable[[Schema], Table] | None = None) -> None:
        self._options, self._open_validation = options, validation
        self._learner = configured(load(options.algorithm, Learner), options.algorithm, options.settings)
        self._requirements = Requirements(options.require)
        if (options.cv is not None and options.cv < 2) or options.repeats < 1:
            raise UsageError("--cv takes at least 2 folds, and --repeats at least 1")
        if validation and options.cv:
            raise UsageError("use --validation or --cv, not both")
        if options.repeats > 1 and (not options.cv or options.data.time):
            raise UsageError("--repeats needs --cv, and cannot reshuffle folds that follow --time")

    def run(self, table: Table, run: Run) -> tuple[SupervisedModel, TrainResult]:
        prepared = prepare(table, self._options.data, run)
        dataset, target = prepared.dataset, prepared.target
        self._check_task(prepared)
        self._requirements.check_names([*METRICS[target.task], "rows"])
        validation = self._open_validation and self._open_validation(prepared.schema)
        if validation:  # Missing columns are better found before the training than after.
            validation.columns([target.name])
            SchemaReader(prepared.schema, validation)
        folds, method = ([], f"the rows of {validation.label}") if validation else self._folds(prepared, run)

        jobs: list[Callable[[Run], Any]] = [lambda part: fit(self._learner, dataset, replace(part, seed=run.seed))]
        if folds:
            jobs.append(lambda part: self._estimate(prepared, folds, part))
        # Beside a single fold the final fit has a thread of its own; many folds keep all threads busy themselves.
        fitted, *estimates = (run if len(folds) <= 1 else replace(run, threads=1)).each(
            lambda job, part: job(part if len(folds) <= 1 else replace(part, threads=run.threads)), jobs
        )
        model = _model(prepared, fitted, run)
        held_out = assess_table(model, validation, run) if validation else next(iter(estimates), None)
        outcomes = judge(self._requirements, held_out, target, run) if held_out else []

        sample = spread_sample(len(dataset), TRAINING_SCORE_ROWS)
        seen = prepared.truth[sample]
        result = TrainResult(
            algorithm=self._options.algorithm,
            settings=self._learner,
            task=target.task,
            target=target.name,
            labels=target.labels,
            positive=target.positive,
            rows=len(dataset),
            features=[Feature(name, kind) for name, kind in prepared.schema.kinds().items()],
            ignored=prepared.ignored,
            validation=method,
            held_out=held_out,
            headline=held_out.headline if held_out else headline(target),
            training_rows_scored=len(seen),
            training_metrics=score(target, seen, model.predict(dataset.take(sample).columns, len(seen), run)),
            training_baseline=baseline_score(target, seen),
            exhibits=fitted.describe(dataset, target.labels),
            requirements=outcomes,
        )
        return replace(model, metrics=held_out.metrics if held_out else {}), result

    def _check_task(self, prepared: Prepared) -> None:
        target = prepared.target
        if target.task not in self._learner.tasks:
            other = Task.REGRESSION if target.labels else Task.CLASSIFICATION
            raise UsageError(
                f"{self._options.algorithm} does only {other}, but {quoted(target.name)} was read as a target for "
                f"{target.task}. Choose another algorithm, or use --task {other}."
            )

    def _folds(self, prepared: Prepared, run: Run) -> tuple[list[Fold], str | None]:
        """The folds of the held-out estimate, if there is to be one, and what to call them."""
        options, dataset = self._options, prepared.dataset
        by = " by group" if options.data.group else " forward in time" if options.data.time else ""
        if options.cv:
            if options.cv > most_folds(dataset):
                raise DataError(
                    f"--cv {options.cv} is too many: this table allows {max(0, most_folds(dataset))} folds{by}"
                )
            repeats = (k_folds(dataset, options.cv, run.child(f"folds {repeat}")) for repeat in range(options.repeats))
            again = f", repeated {options.repeats} times" * (options.repeats > 1)
            return [fold for folds in repeats for fold in folds], f"{options.cv}-fold cross-validation{by}{again}"
        if not (options.algorithm == "auto" or self._requirements or by):
            return [], None
        folds = enough_folds(dataset, ESTIMATE_ROWS, run.child("folds 0"))
        if not folds:
            if self._requirements or by:
                raise DataError(f"the table cannot be divided{by} for a held-out estimate")
            return [], None
        held_out = sum(len(fold.held_out) for fold in folds)
        return folds, f"{len(folds)}-fold cross-validation{by}" if held_out == len(
            dataset
        ) else f"{held_out:,} held-out rows{by and ', chosen' + by}"

    def _estimate(self, prepared: Prepared, folds: list[Fold], run: Run) -> Assessment:
        rows, predictions, _ = cross_fit(self._learner, prepared.dataset, folds, run)
        groups = prepared.dataset.groups
        units = groups[rows] if groups is not None else rows if self._options.repeats > 1 else None
        found = assess(prepared.target, prepared.truth[rows], prepared.target.from_model(predictions), run, units=units)
        return replace(found, rows=len(rows) // self._options.repeats)


def _model(prepared: Prepared, fitted: Fitted, run: Run) -> SupervisedModel:
    dataset = prepared.dataset
    profile = list(run.for_cells(len(dataset)).map(profile_of, dataset.columns))
    hashes = run.map(
        lambda rows: row_hashes(dataset.take(rows).columns, prepared.truth[rows]), blocks(len(dataset), 65_536)
    )
    return SupervisedModel(
        len(dataset),
        {},
        prepared.target,
        prepared.schema,
        profile,
        Fingerprint.of(np.concatenate(list(hashes))),
        fitted,
    )
