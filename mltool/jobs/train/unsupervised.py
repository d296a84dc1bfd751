"""`train` with no target: a model from every row, and what it found in them."""

from collections.abc import Callable

from msgspec import Struct
from msgspec.structs import replace

from mltool.algorithms.feasibility import out_of_core_obstacle
from mltool.algorithms.fitting import fit
from mltool.algorithms.projection.pca import PcaModel
from mltool.algorithms.settings import created
from mltool.columns.schema import Schema, SchemaReader
from mltool.core.arrays import Floats, systematic_sample
from mltool.core.errors import UsageError, quoted
from mltool.core.option_names import option
from mltool.inspection.descriptions import AnomalousRow, ClusterProfile, describe_anomalies, describe_clusters
from mltool.interfaces.dataset import Dataset, Task, Words
from mltool.interfaces.learner import ReportTable
from mltool.interfaces.unsupervised import UnsupervisedLearner
from mltool.jobs.evaluate.unsupervised import survey_table
from mltool.jobs.train.estimation import ValidationScheme, cheapest_estimate, cross_validation
from mltool.jobs.train.result import FeatureKind
from mltool.modelfile.fingerprint import row_hashes
from mltool.modelfile.profile import profile_of
from mltool.modelfile.unsupervised import UnsupervisedModel
from mltool.options.declaration import flattened
from mltool.options.train import TrainOptions
from mltool.preparation.columns import Ignored
from mltool.preparation.goal import with_time_limit
from mltool.preparation.unsupervised import Unlabelled, prepare
from mltool.runtime.run import Run
from mltool.scoring.requirements import RequirementOutcome, Requirements
from mltool.scoring.unsupervised import UnsupervisedAssessment, UnsupervisedScorer, combine_folds, outputs_by_block
from mltool.tables.sampling import RowSample
from mltool.tables.table import Table
from mltool.validation.folds import Fold
from mltool.validation.independence.duplicates import find_duplicates

_NEED_A_TARGET = (
    *("task", "positive", "log_target", "class_weight", "weight", "group", "allow_leak", "time", "repeats"),
    *("threshold", "cost", "tune", "tune_over", "trials", "diagnose", "metric"),
)
PAIRED_ROWS = {Task.CLUSTERING: 5000, Task.PROJECTION: 1000}
PROJECTED_ROWS = 5000  # A projection's report needs no more, and placing every row could cost more than the fit.


class Spectrum(Struct, frozen=True):
    explained_variance: Floats
    explained_variance_ratio: Floats
    later_variance_ratio: Floats  # Of the components that were found but not kept.
    loadings: dict[str, Floats]


class DiscoveryResult(Struct, frozen=True):
    algorithm: str
    settings: UnsupervisedLearner
    task: Task
    rows: int
    features: list[FeatureKind]
    ignored: list[Ignored]
    gaps: dict[str, int]
    validation: str | None  # How the held-out rows were chosen.
    held_out: UnsupervisedAssessment | None
    training: UnsupervisedAssessment
    clusters: list[ClusterProfile] | None
    anomalies: list[AnomalousRow] | None
    spectrum: Spectrum | None
    report_tables: list[ReportTable]
    requirements: list[RequirementOutcome]


class Discovery:
    """The options, checked before any data is read."""

    def __init__(self, options: TrainOptions, validation: Callable[[Schema], Table] | None = None) -> None:
        _refuse_supervised_options(options)
        self._options, self._open_validation = options, validation
        self._learner = created(options.algorithm, UnsupervisedLearner, options.settings)
        self._task = next(task for task in map(Task, self._learner.tasks) if not task.has_target)
        self._requirements = Requirements(options.require)
        self._requirements.check_names([*self._learner.metrics, "rows"])
        if options.cv is not None and (validation or options.cv < 2):
            raise UsageError(f"use {option('validation')}, or {option('cv')} with at least 2 folds, but not both")

    def run(self, table: Table, run: Run) -> tuple[UnsupervisedModel, DiscoveryResult, str]:
        """The model, its report, and a checksum of the data."""
        run = with_time_limit(run, self._options.time_limit)
        prepared = prepare(
            table,
            self._options.learning.columns,
            run,
            numbers_only=self._learner.numbers_only,
            keep_constant_columns=self._learner.keeps_constant_columns,
            obstacle=out_of_core_obstacle(self._options.algorithm),
        )
        return *self.learn(prepared, run), prepared.checksum(run)

    def learn(self, prepared: Unlabelled, run: Run) -> tuple[UnsupervisedModel, DiscoveryResult]:
        dataset, schema = prepared.dataset, prepared.schema
        if validation := self._open_validation and self._open_validation(schema):
            SchemaReader(schema, validation)  # Missing columns are better found before the training than after.
        folds, method, *_ = (
            ValidationScheme([], f"the rows of {validation.label}") if validation else self._scheme(dataset, run)
        )
        share = 1 / (1 + len(folds))
        profile = list(run.for_cells(len(dataset)).distributed_map(profile_of, dataset.columns))
        fitted = fit(self._learner, dataset, run.child("final", share).within(share))
        model = UnsupervisedModel(len(dataset), {}, schema, profile, fitted, self._task)
        held_out = None
        if validation:
            held_out = survey_table(model, validation, run)[0].assess(self._learner.metrics)
        elif folds:
            held_out = self._estimate(model, dataset, folds, run.child("folds", 1 - share))
        model = replace(model, metrics=held_out.metrics if held_out else {})
        return model, self._result(model, prepared, held_out, method, run)

    def _scheme(self, dataset: Dataset, run: Run) -> ValidationScheme:
        count = self._options.cv
        if not (count or self._requirements):
            return ValidationScheme([], None)
        if not self._options.learning.independent_rows:
            rows = RowSample(len(dataset.columns)).rows(len(dataset))
            copies = find_duplicates(row_hashes(dataset.columns, dataset.y), rows, dataset.take(rows).columns)
            dataset = replace(dataset, groups=copies)
        return cross_validation(dataset, count, 1, run) if count else cheapest_estimate(dataset, run)

    def _survey(self, model: UnsupervisedModel, dataset: Dataset, run: Run) -> UnsupervisedScorer:
        return UnsupervisedScorer(
            self._task, outputs_by_block(model, dataset, run), PAIRED_ROWS.get(self._task, 0), run
        )

    def _estimate(
        self, model: UnsupervisedModel, dataset: Dataset, folds: list[Fold], run: Run
    ) -> UnsupervisedAssessment:
        """Each fold has its own clusters and axes, so it is measured alone."""

        def measure(fold: Fold, run: Run) -> UnsupervisedAssessment:
            fitted = fit(self._learner, dataset.take(fold.train), run)
            survey = self._survey(replace(model, fitted=fitted), dataset.take(fold.held_out), run)
            return survey.assess(self._learner.metrics)

        return combine_folds(run.each(measure, folds))

    def _result(
        self,
        model: UnsupervisedModel,
        prepared: Unlabelled,
        held_out: UnsupervisedAssessment | None,
        method: str | None,
        run: Run,
    ) -> DiscoveryResult:
        dataset, task, names = prepared.dataset, self._task, prepared.schema.features
        seen = dataset.take(systematic_sample(len(dataset), PROJECTED_ROWS)) if task == Task.PROJECTION else dataset
        survey = self._survey(model, seen, run)
        outputs, columns = survey.outputs, dataset.columns
        return DiscoveryResult(
            algorithm=self._options.algorithm,
            settings=self._learner,
            task=task,
            rows=len(dataset),
            features=[FeatureKind(name, kind) for name, kind in prepared.schema.kinds().items()],
            ignored=prepared.ignored,
            gaps={
                one.name: profile.missing
                for one, profile in zip(columns, model.profile, strict=True)
                if profile.missing and not isinstance(one, Words)
            },
            validation=method,
            held_out=held_out,
            training=survey.assess(self._learner.metrics),
            clusters=describe_clusters(columns, outputs[:, 0].astype(int), run) if task == Task.CLUSTERING else None,
            anomalies=describe_anomalies(columns, outputs, prepared.name_row) if task == Task.ANOMALY else None,
            spectrum=_spectrum(model.structure, names) if isinstance(model.structure, PcaModel) else None,
            report_tables=model.fitted.describe(dataset, []),
            requirements=self._requirements.judge({**held_out.metrics, "rows": held_out.rows}) if held_out else [],
        )


def _spectrum(components: PcaModel, names: list[str]) -> Spectrum:
    kept, ratios = len(components.axes), components.variances / components.total_variance
    loadings = dict(zip(names, components.axes.T, strict=True))
    return Spectrum(components.variances[:kept], ratios[:kept], ratios[kept:], loadings)


def _refuse_supervised_options(options: TrainOptions) -> None:
    if targets := options.learning.target:
        raise UsageError(
            f"{options.algorithm} takes no target. To leave {quoted(targets[0])} out, use {option('ignore')}; "
            f"`evaluate` with {option('target')} then compares the result with it."
        )
    given = flattened(options) | {"repeats": options.repeats > 1}
    if refused := [option(name) for name in _NEED_A_TARGET if given[name]]:
        raise UsageError(f"{options.algorithm} takes no target, and so no {', '.join(refused)}")
