"""The report that suits a result of jobs/dispatch.py."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from msgspec.structs import asdict, replace

from mltool.interfaces.dataset import Task
from mltool.render.page import Page
from mltool.scoring.requirements import SeveralResults

if TYPE_CHECKING:
    from mltool.jobs.evaluate.job import EvaluateResult
    from mltool.jobs.inspect.model import ModelInspection
    from mltool.jobs.inspect.table import TableInspection
    from mltool.jobs.train.result import TrainResult
    from mltool.jobs.unsupervised.evaluate import StructureEvaluation
    from mltool.jobs.unsupervised.train import DiscoveryResult


class Report(NamedTuple):
    draw: Callable[[Page], None]
    content: Callable[[], dict[str, Any]]


def training_report(result: "TrainResult | DiscoveryResult | SeveralResults", saved: str | None) -> Report:
    if isinstance(result, SeveralResults):
        # Whether the model was saved depends on the other targets' requirements too.
        failed = [outcome for outcome in result.requirements if not outcome.met]
        shown = [replace(one, requirements=failed) for one in result.targets] if failed else result.targets
        drawn, plain = ([training_report(one, saved) for one in each] for each in (shown, result.targets))
        return Report(_joined(drawn).draw, _joined(plain).content)
    if Task(result.task).has_target:
        from mltool.render.train import draw_training, training_json

        return _report(draw_training, training_json, result, saved)
    from mltool.render.unsupervised import discovery_json, draw_discovery

    return _report(draw_discovery, discovery_json, result, saved)


def evaluation_report(result: "EvaluateResult | StructureEvaluation | SeveralResults") -> Report:
    from mltool.render.evaluate import draw_evaluation, evaluation_json

    if isinstance(result, SeveralResults):
        return _joined(list(map(evaluation_report, result.targets)))
    if Task(result.task).has_target:
        return _report(draw_evaluation, evaluation_json, result)
    from mltool.render.unsupervised_metrics import draw_structure_evaluation

    return _report(draw_structure_evaluation, evaluation_json, result)


def inspection_report(result: "TableInspection | ModelInspection") -> Report:
    if hasattr(result, "algorithm"):
        from mltool.render.model import draw_model

        return _report(draw_model, asdict, result)
    from mltool.render.inspect import draw_inspection, inspection_json

    return _report(draw_inspection, inspection_json, result)


def _joined(reports: list[Report]) -> Report:
    def draw(page: Page) -> None:
        for report in reports:
            report.draw(page)

    return Report(draw, lambda: {"targets": [report.content() for report in reports]})


def _report(draw: Callable[..., None], content: Callable[..., dict[str, Any]], *about: object) -> Report:
    return Report(lambda page: draw(page, *about), partial(content, *about))
