"""`train`: a model from every row, and an honest estimate of how good it is."""

from collections.abc import Callable

from msgspec.structs import replace

from mltool.algorithms.feasibility import out_of_core_obstacle
from mltool.algorithms.fitting import SelfScoring
from mltool.algorithms.settings import created
from mltool.columns.schema import Schema, SchemaReader
from mltool.core.errors import UsageError, quoted
from mltool.core.option_names import option
from mltool.inspection.diagnosis import Diagnosis, diagnose_fit, with_experiments
from mltool.interfaces.dataset import Dataset, Task
from mltool.interfaces.learner import Learner
from mltool.jobs.train.estimation import ValidationScheme, cheapest_estimate, check_folds, described, requested_folds
from mltool.jobs.train.final_model import assessed_model
from mltool.jobs.train.new_entities import score_new_entities
from mltool.jobs.train.residuals import residual_folds
from mltool.jobs.train.result import TrainResult, result_of
from mltool.jobs.train.thresholds import CHOOSING_ROWS, threshold_rule
from mltool.jobs.train.tuning import Tuning, tuner_for
from mltool.modelfile.supervised import SupervisedModel
from mltool.options.train import TrainOptions
from mltool.preparation.goal import implies_regression, with_goal, with_time_limit
from mltool.preparation.supervised import Prepared, prepare
from mltool.runtime.run import Run
from mltool.scoring.assessment import check_requirements, judge_requirements
from mltool.scoring.leakage_gate import blocked
from mltool.scoring.requirements import Requirements
from mltool.tables.table import Table
from mltool.validation.thresholds import ThresholdRule

MODEL_SHARE = 0.2  # Of the time and the progress bar, beside the experiments of --diagnose.


class Training:
    """The options, checked before any data is read."""

    def __init__(self, options: TrainOptions, validation: Callable[[Schema], Table] | None = None) -> None:
        self._options, self._open_validation = options, validation
        # To tune `auto` is to let it try more.
        widened = {"portfolio": "wide"} if options.tunes and options.algorithm == "auto" else {}
        self._learner = created(options.algorithm, Learner, {**widened, **options.settings})
        if widened and options.trials and not options.tune_over:
            raise UsageError(
                f"auto takes no {option('trials')}. Use {option('tune')} alone or {option('time_limit')}, "
                f"or name an algorithm with {option('algorithm')}."
            )
        self._requirements = Requirements(options.require)
        self._threshold = threshold_rule(options.threshold, options.cost)
        self._rule = self._threshold if isinstance(self._threshold, ThresholdRule) else None
        check_folds(options.cv, options.repeats, options.learning.time)
        if validation and options.cv:
            raise UsageError(f"use {option('validation')} or {option('cv')}, not both")
        self._tuner = (
            tuner_for(self._learner, options.settings, options.tune_over, options.trials) if options.tunes else None
        )

    def run(self, table: Table, run: Run) -> tuple[SupervisedModel, TrainResult, str]:
        """The model, its report, and a checksum of the data."""
        options = self._options
        run = with_time_limit(run, options.time_limit)
        prepared = prepare(
            table,
            options.learning,
            run,
            keep_unlabelled=self._learner.uses_unlabelled,
            keep_constant_columns=self._learner.keeps_constant_columns,
            implies_regression=implies_regression([self._learner], [options.metric, *self._requirements.names]),
            obstacle=out_of_core_obstacle(options.algorithm),
        )
        self._check_task(prepared)
        prepared = prepared.fitted_to(self._learner.regression_loss)
        run = with_goal(run, prepared, options.metric)
        check_requirements(self._requirements, prepared.target)
        validation = self._validation(prepared)
        prepared.target.check_threshold(self._threshold)
        if self._rule and self._rule.depends_on_positive:
            prepared.target.refuse_ambiguous_positive(option("cost") if self._rule.costs else option("threshold"))
        scheme = self._scheme(prepared, bool(validation), run)

        main = replace(run, share=MODEL_SHARE).within(MODEL_SHARE) if options.diagnose else run
        learner, tuning, scheme = self._tuned(prepared.dataset, scheme, bool(validation), main)
        main = replace(main, share=0) if tuning else main
        is_kept = options.output is not None or options.returns_model  # Otherwise it needs no residuals.
        if is_kept and not (scheme.folds or validation):
            scheme = ValidationScheme(residual_folds(learner, prepared.dataset, main), None)
        model, held_out = assessed_model(learner, prepared, scheme, validation, self._threshold, main)

        outcomes = (
            blocked(judge_requirements(self._requirements, held_out, model.target, run), model.leaks)
            if held_out
            else []
        )
        result = replace(
            result_of(options.algorithm, learner, prepared, model, held_out, run),
            threshold_rule=self._rule,
            validation=f"the rows of {validation.label}" if validation else scheme.description,
            validation_file=validation and validation.label,
            requirements=outcomes,
            new_entities=held_out and score_new_entities(learner, prepared, run.child("entities", 0).muted()),
            tuning=tuning and tuning.with_threshold(model.target.threshold),
        )
        return model, replace(result, diagnosis=self._diagnosis(result, prepared.dataset, run)), prepared.checksum()

    def _validation(self, prepared: Prepared) -> Table | None:
        """Missing columns are better found before the training than after."""
        if validation := self._open_validation and self._open_validation(prepared.schema):
            validation.columns([prepared.target.name])
            SchemaReader(prepared.schema, validation)
        return validation

    def _diagnosis(self, result: TrainResult, dataset: Dataset, run: Run) -> Diagnosis | None:
        if result.held_out is None or result.leaks:
            return None
        found = diagnose_fit(
            result.settings, bool(result.tuning), result.held_out, result.training_metrics, result.training_baseline
        )
        if found and self._options.diagnose:
            return with_experiments(found, result.settings, dataset, run.child("diagnosis", 1 - MODEL_SHARE).muted())
        return found

    def _tuned(
        self, dataset: Dataset, scheme: ValidationScheme, has_validation: bool, run: Run
    ) -> tuple[Learner, Tuning | None, ValidationScheme]:
        """The rows that will score the settings have no part in choosing them."""
        if not self._tuner:
            if self._options.tunes and self._options.algorithm != "auto":
                run.listener.caution(f"{self._options.algorithm} has no settings left to tune")
            return self._learner, None, scheme
        if self._options.cv:
            *of_folds, (learner, tuning) = self._tuner.each(
                [*(fold.train for fold in scheme.folds), None], dataset, run
            )
            return learner, tuning, scheme._replace(learners=[one for one, _ in of_folds])
        scheme = scheme if has_validation else described(scheme.folds[-1:], dataset)
        return *self._tuner.each([None if has_validation else scheme.folds[0].train], dataset, run)[0], scheme

    def _check_task(self, prepared: Prepared) -> None:
        target = prepared.target
        if target.task not in self._learner.tasks:
            other = Task.REGRESSION if target.labels else Task.CLASSIFICATION
            raise UsageError(
                f"{self._options.algorithm} does only {other}, but {quoted(target.name)} was read as a target for "
                f"{target.task}. Choose another algorithm, or use {option('task', other)}."
            )

    def _scheme(self, prepared: Prepared, has_validation: bool, run: Run) -> ValidationScheme:
        options, dataset = self._options, prepared.dataset
        if options.cv:
            return requested_folds(prepared, options.cv, options.repeats, run)
        if isinstance(self._learner, SelfScoring) and not self._tuner and (self._rule or not has_validation):
            return described(self._learner.folds(dataset, run), dataset)._replace(is_own=True)
        if self._rule:  # Never on --validation, whose rows must choose nothing.
            return cheapest_estimate(dataset, run, CHOOSING_ROWS)
        if has_validation:
            return ValidationScheme([], None)
        if self._tuner or options.diagnose or self._requirements or options.learning.group or options.learning.time:
            return cheapest_estimate(dataset, run)
        return ValidationScheme([], None)
