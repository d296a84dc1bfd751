"""Each job's report: how to draw it, and what its JSON holds.

Each imports its own drawing code, so that a command loads no other's.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from msgspec.structs import asdict, replace

from mltool.core.errors import counted
from mltool.interfaces.dataset import Task
from mltool.jobs.outcome import JobOutcome
from mltool.render.page import Page
from mltool.tables.output import is_standard_output


class Report(NamedTuple):
    draw: Callable[[Page], None] | None
    content: Callable[[], Any]


def report_of(job: str, outcome: JobOutcome[Any], options: Any) -> Report:
    return _REPORTS[job](outcome, options)


def _report(draw: Callable[..., None], content: Callable[..., Any], *about: object) -> Report:
    return Report(lambda page: draw(page, *about), partial(content, *about))


def _as_is(result: object) -> object:
    return result


def _joined(reports: list[Report]) -> Report:
    def draw(page: Page) -> None:
        for report in reports:
            assert report.draw
            report.draw(page)

    return Report(draw, lambda: {"targets": [report.content() for report in reports]})


def _split(outcome: JobOutcome[Any], options: Any) -> Report:
    from mltool.render.split import draw_split

    return _report(draw_split, _as_is, outcome.result)


def _train(outcome: JobOutcome[Any], options: Any) -> Report:
    result, saved = outcome.result, None if outcome.failure else options.output
    if not hasattr(result, "targets"):
        return _of_training(result, saved)
    # Whether the model was saved depends on the other targets' requirements too.
    failed = [one for one in result.requirements if not one.met]
    shown = [replace(one, requirements=failed) for one in result.targets] if failed else result.targets
    drawn = _joined([_of_training(one, saved) for one in shown])
    return Report(drawn.draw, _joined([_of_training(one, saved) for one in result.targets]).content)


def _of_training(result: Any, saved: str | None) -> Report:
    if Task(result.task).has_target:
        from mltool.render.train import draw_training, training_json

        return _report(draw_training, training_json, result, saved)
    from mltool.render.unsupervised import draw_unsupervised_training, unsupervised_training_json

    return _report(draw_unsupervised_training, unsupervised_training_json, result, saved)


def _evaluate(outcome: JobOutcome[Any], options: Any) -> Report:
    from mltool.render.evaluate import draw_evaluation, evaluation_json

    result = outcome.result
    if getattr(result, "task", None) == "rules":
        from mltool.render.recommendations import draw_recommendations

        return _report(draw_recommendations, _as_is, result)
    if hasattr(result, "targets"):
        return _joined([_report(draw_evaluation, evaluation_json, one) for one in result.targets])
    if Task(result.task).has_target:
        return _report(draw_evaluation, evaluation_json, result)
    from mltool.render.unsupervised_metrics import draw_unsupervised_evaluation

    return _report(draw_unsupervised_evaluation, evaluation_json, result)


def _predict(outcome: JobOutcome[Any], options: Any) -> Report:
    def draw(page: Page) -> None:
        page.line(f"Wrote {counted(outcome.result.rows, 'prediction')} to {options.output}")

    return Report(None if is_standard_output(options.output) else draw, lambda: outcome.result)


def _explain(outcome: JobOutcome[Any], options: Any) -> Report:
    from mltool.render.explain import draw_explanation, explanation_json

    return _report(draw_explanation, explanation_json, outcome.result)


def _compare(outcome: JobOutcome[Any], options: Any) -> Report:
    from mltool.render.compare import draw_comparison

    return _report(
        draw_comparison, lambda result, saved: asdict(result) | {"model": saved}, outcome.result, options.output
    )


def _rules(outcome: JobOutcome[Any], options: Any) -> Report:
    from mltool.render.rules import draw_rules

    mined = outcome.result
    return Report(lambda page: draw_rules(page, mined, options, options.output, options.model), lambda: mined.result)


def _pca(outcome: JobOutcome[Any], options: Any) -> Report:
    from mltool.render.unsupervised import draw_pca, unsupervised_training_json

    found = outcome.result.found
    return Report(
        lambda page: draw_pca(page, found, options.output, options.model),
        lambda: unsupervised_training_json(found, options.model) | {"scores": options.output},
    )


def _evolve(outcome: JobOutcome[Any], options: Any) -> Report:
    from mltool.render.evolve import draw_evolution

    search = outcome.result
    return Report(
        lambda page: draw_evolution(page, search.result, search.history, search.written), lambda: search.result
    )


def _inspect(outcome: JobOutcome[Any], options: Any) -> Report:
    if hasattr(outcome.result, "algorithm"):
        from mltool.render.model import draw_model

        return _report(draw_model, _as_is, outcome.result)
    from mltool.render.inspect import draw_inspection, inspection_json

    return _report(draw_inspection, inspection_json, outcome.result)


def _drift(outcome: JobOutcome[Any], options: Any) -> Report:
    from mltool.render.drift import draw_drift

    return _report(draw_drift, _as_is, outcome.result)


def _policy(outcome: JobOutcome[Any], options: Any) -> Report:
    from mltool.render.policy import draw_policy, policy_json

    return _report(draw_policy, policy_json, outcome.result, options.output)


def _forecast(outcome: JobOutcome[Any], options: Any) -> Report:
    from mltool.render.forecast import draw_forecast, forecast_json

    table, saved = (None, None) if outcome.failure else (options.output, options.model)
    with_rows = options.output is None and not options.returns_table
    return _report(draw_forecast, partial(forecast_json, with_rows=with_rows), outcome.result, table, saved)


def _clean(outcome: JobOutcome[Any], options: Any) -> Report:
    from mltool.render.clean import draw_cleaning

    return _report(draw_cleaning, _as_is, outcome.result)


def _export(outcome: JobOutcome[Any], options: Any) -> Report:
    from mltool.render.export import draw_export

    return _report(draw_export, _as_is, outcome.result)


def _algorithms(outcome: JobOutcome[Any], options: Any) -> Report:
    from mltool.render.algorithms import draw_algorithms

    return _report(draw_algorithms, _as_is, outcome.result)


_REPORTS: dict[str, Callable[[JobOutcome[Any], Any], Report]] = {
    "split": _split, "train": _train, "evaluate": _evaluate, "predict": _predict, "explain": _explain,
    "compare": _compare, "rules": _rules, "pca": _pca, "evolve": _evolve, "inspect": _inspect, "drift": _drift,
    "policy": _policy, "forecast": _forecast, "clean": _clean, "algorithms": _algorithms, "export": _export,
}  # fmt: skip
