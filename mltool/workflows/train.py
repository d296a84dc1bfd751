"""`train`: a model from every row, and an honest estimate of how good it is."""

from collections.abc import Callable, Mapping

import numpy as np
from msgspec import Struct, field
from msgspec.structs import replace

from mltool.algorithms.fitting import Fitted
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
from mltool.workflows.aims import aimed, limited
from mltool.workflows.assessment import Assessment, Scores, baseline_score, headline, score
from mltool.workflows.columns import Ignored
from mltool.workflows.estimation import Scheme, cheapest_estimate, cross_validation, fit_and_estimate
from mltool.workflows.evaluate import assess_table, judge
from mltool.workflows.preparation import DataOptions, Prepared, prepare
from mltool.workflows.requirements import Outcome, Requirements

TRAINING_SCORE_ROWS = 10_000


class TrainOptions(Struct, frozen=True):
    data: DataOptions
    algorithm: str = "auto"
    settings: Mapping[str, object] = field(default_factory=dict)
    cv: int | None = None
    repeats: int = 1
    require: list[str] = field(default_factory=list)
    metric: str | None = None
    time_limit: float | None = None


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
        run = limited(run, self._options.time_limit)
        prepared = prepare(table, self._options.data, run)
        dataset, target = prepared.dataset, prepared.target
        self._check_task(prepared)
        run = aimed(run, target, self._options.metric)
        self._requirements.check_names([*METRICS[target.task], "rows"])
        validation = self._open_validation and self._open_validation(prepared.schema)
        if validation:  # Missing columns are better found before the training than after.
            validation.columns([target.name])
            SchemaReader(prepared.schema, validation)
        scheme = Scheme([], f"the rows of {validation.label}") if validation else self._scheme(dataset, run)

        fitted, held_out = fit_and_estimate(self._learner, prepared, scheme, run)
        model = _model(prepared, fitted, run)
        held_out = assess_table(model, validation, run) if validation else held_out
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
            validation=scheme.description,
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

    def _scheme(self, dataset: Dataset, run: Run) -> Scheme:
        options = self._options
        if options.cv:
            return cross_validation(dataset, options.cv, options.repeats, run)
        if options.algorithm == "auto" or self._requirements or options.data.group or options.data.time:
            return cheapest_estimate(dataset, run)
        return Scheme([], None)


def _model(prepared: Prepared, fitted: Fitted, run: Run) -> SupervisedModel:
    dataset = prepared.dataset
    profile = list(run.for_cells(len(dataset)).map(profile_of, dataset.columns))
    hashes = run.map(
        lambda rows: row_hashes(dataset.take(rows).columns, prepared.truth[rows]), blocks(len(dataset), 65_536)
    )
    fingerprint = Fingerprint.of(np.concatenate(list(hashes)))
    return SupervisedModel(len(dataset), {}, prepared.schema, profile, fitted, prepared.target, fingerprint)
