"""`evaluate`: the choice among a model with a target, with several, and with none."""

from collections.abc import Callable
from typing import TYPE_CHECKING, TypeAlias

from mltool.columns.schema import Schema
from mltool.core.errors import UsageError, quoted, suggestion
from mltool.core.option_names import option
from mltool.core.text import matching_name
from mltool.jobs.evaluate.curves import write_curve
from mltool.jobs.evaluate.promotion import OldModels, promote
from mltool.jobs.evaluate.supervised import EvaluateResult, evaluate_supervised
from mltool.jobs.files import checked_outputs, table_opener
from mltool.jobs.outcome import JobOutcome, failure_of
from mltool.modelfile.multi_target import MultiTargetModel
from mltool.modelfile.stored import StoredModel
from mltool.modelfile.supervised import SupervisedModel
from mltool.modelfile.unsupervised import UnsupervisedModel
from mltool.options.evaluate import EvaluateOptions
from mltool.runtime.run import Run
from mltool.scoring.requirements import Requirements, SeveralResults
from mltool.tables.table import Table
from mltool.tables.writing import format_for

if TYPE_CHECKING:
    from mltool.jobs.evaluate.unsupervised import StructureEvaluation

AnyEvaluateResult: TypeAlias = "EvaluateResult | StructureEvaluation | SeveralResults"
_NEED_A_TARGET = ("against", "promote", "require_better", "by", "metric", "curve", "weight", "allow_leak")
_NEED_ONE_TARGET = ("against", "promote", "require_better", "html", "positive")


def evaluate(options: EvaluateOptions, run: Run) -> JobOutcome[AnyEvaluateResult]:
    """Measure a model on rows that have the target, and promote it if it has earned that."""
    stored = StoredModel.read(options.model)
    model = stored.trained()
    outputs = checked_outputs(options, replaced_inputs=["against"] if options.against == options.promote else [])
    if "promote" in outputs and outputs["promote"].is_stream:
        raise UsageError(f"{option('promote')} must name a file")
    format_for(options.curve or "-")
    old_models = OldModels.read(options) if options.has_old_model else None
    is_read_once = not (old_models or options.html or isinstance(model, MultiTargetModel))
    open_table = table_opener(options.data, options.reading, run, once=is_read_once)
    result = run.delegate(lambda: _evaluation(model, open_table, options, old_models, run))
    if isinstance(result, EvaluateResult):
        if "curve" in outputs:
            write_curve(result.curves, outputs["curve"], run)
        if result.promotion and result.promotion.promoted:
            promote(stored, outputs["promote"])
    return JobOutcome(result, failure=failure_of(result.requirements))


def _evaluation(
    model: SupervisedModel | UnsupervisedModel | MultiTargetModel,
    open_table: Callable[[Schema], Table],
    options: EvaluateOptions,
    old_models: OldModels | None,
    run: Run,
) -> AnyEvaluateResult:
    if isinstance(model, UnsupervisedModel):
        from mltool.jobs.evaluate.unsupervised import evaluate_structure

        _refuse(options, _NEED_A_TARGET, "a target")
        thresholded, table = model.with_threshold(options.threshold), open_table(model.schema)
        return evaluate_structure(
            thresholded, table, Requirements(options.require), options.target, options.positive, run
        )
    if isinstance(model, MultiTargetModel):
        _refuse(options, _NEED_ONE_TARGET, "one target")
        chosen = _chosen_models(model, options.target)
        return SeveralResults([evaluate_supervised(one, open_table, options, None, run) for one in chosen])
    if options.target and not matching_name(options.target, [model.target.name]):
        raise UsageError(f"{option('target')} is for models with no target; this one has {quoted(model.target.name)}")
    return evaluate_supervised(model, open_table, options, old_models, run)


def _refuse(options: EvaluateOptions, names: tuple[str, ...], needed: str) -> None:
    if given := [option(name) for name in names if getattr(options, name)]:
        raise UsageError(f"{' and '.join(given)} need{'s' * (len(given) == 1)} a model with {needed}")


def _chosen_models(several: MultiTargetModel, target: str | None) -> list[SupervisedModel]:
    models = {model.target.name: model for model in several.models}
    if not target:
        return several.models
    if (name := matching_name(target, models)) is None:
        raise UsageError(f"the model has no target {quoted(target)}. {suggestion(target, models)}")
    return [models[name]]
