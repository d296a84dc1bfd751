"""`evaluate` for a model with one target: its metrics on a labelled table."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from mltool.columns.leak import Leak
from mltool.columns.schema import Schema
from mltool.core.errors import UsageError, quoted, suggestion
from mltool.core.option_names import option
from mltool.core.text import matching_name
from mltool.interfaces.dataset import Task
from mltool.jobs.evaluate.comparison import ModelComparison, refuse_training_rows
from mltool.jobs.evaluate.curves import ThresholdTable, threshold_table
from mltool.jobs.evaluate.promotion import Challenge, ChallengeOutcome, OldModels, Promotion
from mltool.modelfile.supervised import SupervisedModel
from mltool.options.evaluate import EvaluateOptions
from mltool.runtime.run import Run
from mltool.scoring.assessment import Assessment, assess, check_requirements, headline, judge_requirements, metrics_of
from mltool.scoring.labelled_rows import predict_labelled_rows, weight_column_of
from mltool.scoring.leakage_gate import blocked, leak_message, unallowed
from mltool.scoring.requirements import RequirementOutcome, Requirements
from mltool.scoring.slices import SliceScore, score_slices
from mltool.tables.table import Table
from mltool.validation.metrics import CLASS_SPECIFIC

if TYPE_CHECKING:
    from mltool.jobs.evaluate.plots import DiagnosticPlots


class EvaluateResult(Struct, frozen=True):
    """The report of `evaluate` for one target. Its attributes are the JSON report's keys."""

    task: Task
    target: str
    positive: str | None
    threshold: float | None  # If it is not simply the likelier class that wins.
    assessment: Assessment
    requirements: list[RequirementOutcome]
    curves: ThresholdTable | None
    slices: list[SliceScore]
    comparison: ModelComparison | None
    promotion: Promotion | None
    judged_by: str  # The metric that decides comparisons and ranks slices.
    weight: str | None  # The column of sample weights.
    leaks: list[Leak]
    diagnostics: "DiagnosticPlots | None"  # Only for an HTML report.


def evaluate_supervised(
    model: SupervisedModel,
    open_table: Callable[[Schema], Table],
    options: EvaluateOptions,
    run: Run,
    *,
    old_models: OldModels | None = None,
) -> EvaluateResult:
    """Predict the table, score the predictions, and compare them with any old model's.

    A promotion is only decided here. `promote` carries it out.
    """
    if options.positive is not None:
        model = replace(model, target=model.target.with_positive(options.positive))
    target = model.target
    threshold = options.threshold
    requirements = Requirements(options.require)
    _check_options(options, requirements, model)
    if leaks := unallowed(model.leaks, options.allow_leak):
        run.listener.warn(f"{leak_message(leaks)}.")
    challenge = Challenge(replace(model, leaks=leaks), old_models) if old_models else None

    table = open_table(model.schema)
    weight_column = options.weight or weight_column_of(model, table, run)
    labelled = predict_labelled_rows(model, table, run, weight=weight_column, keep=options.by)
    if challenge:
        refuse_training_rows(labelled, "the new model")
    labelled.warn_if_seen(run)

    metric = (options.metric or headline(target)[0]).lower()
    assessment = assess(
        target, labelled, run, threshold=threshold, new_labels=labelled.new_labels, has_leaks=bool(leaks)
    )
    outcome = ChallengeOutcome(judge_requirements(requirements, assessment, target, run))
    if challenge:
        outcome = challenge.decide(
            labelled, open_table, run, metric=metric, threshold=threshold, requirements=outcome.requirements
        )
    diagnostics = None
    if options.html:
        from mltool.jobs.evaluate.plots import plot_data

        diagnostics = plot_data(model, table, labelled, run)
    return EvaluateResult(
        task=target.task,
        target=target.name,
        positive=target.positive,
        threshold=target.threshold if threshold is None else threshold,
        assessment=assessment,
        requirements=blocked(outcome.requirements, leaks),
        curves=threshold_table(target, labelled, threshold) if target.positive is not None else None,
        slices=score_slices(target, labelled, types=table.types, metric=metric, threshold=threshold, run=run),
        comparison=outcome.comparison,
        promotion=outcome.promotion,
        judged_by=metric,
        weight=labelled.weight_column,
        leaks=leaks,
        diagnostics=diagnostics,
    )


def _check_options(options: EvaluateOptions, requirements: Requirements, model: SupervisedModel) -> None:
    """Refuse options that do not suit this model, before any row is read."""
    target = model.target
    known = metrics_of(target)
    target.check_threshold(options.threshold)
    check_requirements(requirements, target)
    if (options.promote or options.require_better) and (options.metric or "").lower() in CLASS_SPECIFIC:
        target.refuse_ambiguous_positive(option("metric", options.metric))
    for name in options.allow_leak:
        if not matching_name(name, model.schema.features):
            raise UsageError(
                f"{option('allow_leak')}: the model has no feature {quoted(name)}. "
                f"{suggestion(name, model.schema.features)}"
            )
    if options.curve and target.positive is None:
        raise UsageError(f"{option('curve')} needs a model with two classes")
    if options.metric and options.metric.lower() not in known:
        raise UsageError(
            f"{option('metric')}: there is no {quoted(options.metric)} here. {suggestion(options.metric, known)}"
        )
    if options.metric and not (options.has_old_model or options.by):
        raise UsageError(
            f"{option('metric')} says what {option('against')}, {option('promote')} and {option('by')} judge by, "
            "so it needs one of them"
        )
