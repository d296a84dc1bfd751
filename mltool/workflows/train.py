"""`train`: a model from every row, and an honest estimate of how good it is."""

from collections.abc import Callable, Mapping

import numpy as np
from msgspec import Struct, field
from msgspec.structs import replace

from mltool.algorithms.effort import obstacle_to_batches
from mltool.algorithms.fitting import Fitted, SelfScoring
from mltool.algorithms.registry import load
from mltool.algorithms.settings import configured
from mltool.core.arrays import blocks, spread_sample
from mltool.core.dataset import Dataset, Task
from mltool.core.errors import UsageError, quoted
from mltool.core.learner import Exhibit, Learner
from mltool.core.run import Run
from mltool.features.schema import Schema, SchemaReader
from mltool.models.fingerprint import Fingerprint, row_hashes
from mltool.models.profile import profile_of
from mltool.models.supervised import SupervisedModel
from mltool.tables.table import Table
from mltool.validation.metrics import METRICS
from mltool.validation.thresholds import Rule
from mltool.workflows.aims import aimed, limited
from mltool.workflows.assessment import Assessment, Scores, assess, baseline_score, headline, score
from mltool.workflows.columns import Ignored
from mltool.workflows.diagnosis import Diagnosis, diagnosis_of, with_experiments
from mltool.workflows.estimation import (
    HeldOut,
    Scheme,
    cheapest_estimate,
    check_folds,
    cross_validation,
    described,
    estimate,
    fit_and_hold_out,
)
from mltool.workflows.evaluate import answers_in, judge
from mltool.workflows.preparation import DataOptions, Prepared, prepare
from mltool.workflows.requirements import Outcome, Requirements
from mltool.workflows.residuals import residual_folds, residuals_of
from mltool.workflows.thresholds import CHOOSING_ROWS, with_threshold
from mltool.workflows.tuning import Tuning, tuner_for

TRAINING_SCORE_ROWS = 10_000


class TuneOptions(Struct, frozen=True):
    over: Mapping[str, str] = field(default_factory=dict)
    trials: int | None = None


class TrainOptions(Struct, frozen=True):
    data: DataOptions
    algorithm: str = "auto"
    settings: Mapping[str, object] = field(default_factory=dict)
    cv: int | None = None
    repeats: int = 1
    require: list[str] = field(default_factory=list)
    metric: str | None = None
    time_limit: float | None = None
    threshold: Rule | float | None = None
    is_kept: bool = True  # A model that will not be saved needs no residuals.
    tune: TuneOptions | None = None
    diagnose: bool = False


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
    threshold: float | None
    threshold_rule: Rule | None  # How it was chosen, unless it was given.
    rows: int
    unlabelled_rows: int  # Learned from as well, by a semi-supervised algorithm.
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
    diagnosis: Diagnosis | None = None
    tuning: Tuning | None = None


class Training:
    """The options, checked before any data is read."""

    def __init__(self, options: TrainOptions, validation: Callable[[Schema], Table] | None = None) -> None:
        self._options, self._open_validation = options, validation
        # To tune `auto` is to let it try more.
        widened = {"portfolio": "wide"} if options.tune and options.algorithm == "auto" else {}
        self._learner = configured(load(options.algorithm, Learner), options.algorithm, {**widened, **options.settings})
        if widened and options.tune and options.tune.trials and not options.tune.over:
            raise UsageError("auto takes no --trials. Use --tune alone or --time-limit, or name an algorithm with -a.")
        self._requirements = Requirements(options.require)
        self._rule = options.threshold if isinstance(options.threshold, Rule) else None
        check_folds(options.cv, options.repeats, options.data.time)
        if validation and options.cv:
            raise UsageError("use --validation or --cv, not both")
        self._tuner = options.tune and tuner_for(
            self._learner, options.settings, options.tune.over, options.tune.trials
        )

    def run(self, table: Table, run: Run) -> tuple[SupervisedModel, TrainResult]:
        run = limited(run, self._options.time_limit)
        obstacle = obstacle_to_batches(self._options.algorithm)
        prepared = prepare(table, self._options.data, run, self._learner.uses_unlabelled, obstacle)
        dataset, target = prepared.dataset, prepared.target
        self._check_task(prepared)
        run = aimed(run, prepared, self._options.metric)
        self._requirements.check_names([*METRICS[target.task], "rows"])
        validation = self._open_validation and self._open_validation(prepared.schema)
        if validation:  # Missing columns are better found before the training than after.
            validation.columns([target.name])
            SchemaReader(prepared.schema, validation)
        target.check_threshold(self._options.threshold)
        scheme = self._scheme(dataset, bool(validation), run)

        main = replace(run, share=0.2).within(0.2) if self._options.diagnose else run
        learner, tuning, scheme = self._tuned(dataset, scheme, bool(validation), main)
        model, held_out = self._fit(learner, prepared, scheme, validation, replace(main, share=0) if tuning else main)
        target = model.target
        outcomes = judge(self._requirements, held_out, target, run) if held_out else []

        sample = spread_sample(len(dataset), TRAINING_SCORE_ROWS // (5 if self._learner.slow_to_predict else 1))
        seen = prepared.truth[sample]
        result = TrainResult(
            algorithm=self._options.algorithm,
            settings=learner,
            task=target.task,
            target=target.name,
            labels=target.labels,
            positive=target.positive,
            threshold=target.threshold,
            threshold_rule=self._rule,
            rows=len(dataset),
            unlabelled_rows=model.rows - len(dataset),
            features=[Feature(name, kind) for name, kind in prepared.schema.kinds().items()],
            ignored=prepared.ignored,
            validation=f"the rows of {validation.label}" if validation else scheme.description,
            held_out=held_out,
            headline=held_out.headline if held_out else headline(target),
            training_rows_scored=len(seen),
            training_metrics=score(target, seen, model.predict(dataset.take(sample).columns, len(seen), run)),
            training_baseline=baseline_score(target, seen),
            exhibits=model.exhibits,
            requirements=outcomes,
            tuning=tuning,
        )
        diagnosis = held_out and diagnosis_of(
            learner, bool(tuning), held_out, result.training_metrics, result.training_baseline
        )
        if diagnosis and self._options.diagnose:
            diagnosis = with_experiments(diagnosis, learner, dataset, run.child("diagnosis", 0.8).muted())
        return replace(model, metrics=held_out.metrics if held_out else {}), replace(result, diagnosis=diagnosis)

    def _tuned(
        self, dataset: Dataset, scheme: Scheme, has_validation: bool, run: Run
    ) -> tuple[Learner, Tuning | None, Scheme]:
        """The rows that will score the settings have no part in choosing them."""
        if not self._tuner:
            if self._options.tune and self._options.algorithm != "auto":
                run.listener.caution(f"{self._options.algorithm} has no settings left to tune")
            return self._learner, None, scheme
        if self._options.cv:
            *of_folds, (learner, tuning) = self._tuner.each(
                [*(fold.train for fold in scheme.folds), None], dataset, run
            )
            return learner, tuning, scheme._replace(learners=[one for one, _ in of_folds])
        scheme = scheme if has_validation else described(scheme.folds[-1:], dataset)
        return *self._tuner.each([None if has_validation else scheme.folds[0].train], dataset, run)[0], scheme

    def _fit(
        self, learner: Learner, prepared: Prepared, scheme: Scheme, validation: Table | None, run: Run
    ) -> tuple[SupervisedModel, Assessment | None]:
        if self._options.is_kept and not (scheme.folds or validation):
            fitted, held = fit_and_hold_out(
                learner, prepared, Scheme(residual_folds(learner, prepared.dataset, run), None), run
            )
        else:
            fitted, held = fit_and_hold_out(learner, prepared, scheme, run)
        target, fair_thresholds = with_threshold(prepared.target, self._options.threshold, held, run)
        model = model_of(prepared._replace(target=target), fitted, run)
        if validation:
            y, predictions, new_labels = answers_in(model, validation, run)
            found = assess(target, y, predictions, run, None, new_labels)
            return replace(model, residuals=residuals_of(prepared, y, predictions)), found
        if held := held or (fitted.trials and HeldOut.of(prepared, [fitted.trials])):
            model = replace(model, residuals=residuals_of(prepared, held.y, held.predictions))
        return model, estimate(prepared, held, scheme, fair_thresholds, run) if held and scheme.folds else None

    def _check_task(self, prepared: Prepared) -> None:
        target = prepared.target
        if target.task not in self._learner.tasks:
            other = Task.REGRESSION if target.labels else Task.CLASSIFICATION
            raise UsageError(
                f"{self._options.algorithm} does only {other}, but {quoted(target.name)} was read as a target for "
                f"{target.task}. Choose another algorithm, or use --task {other}."
            )

    def _scheme(self, dataset: Dataset, has_validation: bool, run: Run) -> Scheme:
        options = self._options
        if options.cv:
            return cross_validation(dataset, options.cv, options.repeats, run)
        if isinstance(self._learner, SelfScoring) and not self._tuner and (self._rule or not has_validation):
            return described(self._learner.folds(dataset, run), dataset)._replace(is_own=True)
        if self._rule:  # Never on --validation, whose rows must choose nothing.
            return cheapest_estimate(dataset, run, CHOOSING_ROWS)
        if has_validation:
            return Scheme([], None)
        if self._tuner or options.diagnose or self._requirements or options.data.group or options.data.time:
            return cheapest_estimate(dataset, run)
        return Scheme([], None)


def model_of(prepared: Prepared, fitted: Fitted, run: Run) -> SupervisedModel:
    dataset, seen = prepared.dataset, prepared.dataset.with_unlabelled()
    profile = list(run.for_cells(len(seen)).map(profile_of, seen.columns))
    hashes = run.map(
        lambda rows: row_hashes(dataset.take(rows).columns, prepared.truth[rows]), blocks(len(dataset), 65_536)
    )
    fingerprint = Fingerprint.of(np.concatenate(list(hashes)))
    exhibits = fitted.describe(dataset, prepared.target.labels)
    if prepared.target.transform:
        exhibits[:1] = [replace(first, title=f"{first.title} (log target)") for first in exhibits[:1]]
    return SupervisedModel(
        len(seen), {}, prepared.schema, profile, fitted, prepared.target, fingerprint, None, exhibits
    )
