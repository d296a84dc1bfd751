"""The training report."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import accumulate
from typing import Any

from msgspec.structs import asdict

from mltool.core.errors import counted, listed, quoted
from mltool.jobs.train.result import FeatureKind, TrainResult
from mltool.preparation.columns import Ignored
from mltool.render.diagnosis import draw_diagnosis, draw_tuning
from mltool.render.page import Page
from mltool.render.report_tables import draw_report_tables
from mltool.render.text import figure, span
from mltool.render.threshold import draw_threshold, threshold_json
from mltool.render.verdict import draw_leaks, draw_requirements, draw_verdict, weighted_by
from mltool.scoring.requirements import RequirementOutcome

NAMES_WIDTH = 90


def draw_training(page: Page, result: TrainResult, saved: str | None) -> None:
    task = f"{result.task}" + (f" into {listed(result.labels, 5)}" if result.labels else "")
    rows = counted(result.rows, "row")
    if result.unlabelled_rows:
        rows = f"{result.rows:,} labelled and {counted(result.unlabelled_rows, 'unlabelled row')}"
    page.heading(f"Trained {result.algorithm} on {rows} to predict {quoted(result.target)}")
    page.line(f"Task: {task}" + (f"; {quoted(result.positive)} is positive" if result.positive is not None else ""))
    page.line()
    draw_leaks(page, result.leaks)
    _draw_scores(page, result)
    _draw_new_entities(page, result)
    draw_threshold(page, result)
    draw_requirements(page, result.requirements)
    draw_saving(page, result.requirements, saved)
    if result.diagnosis:
        draw_diagnosis(page, result.diagnosis)
    if result.tuning:
        draw_tuning(page, result.tuning)
    draw_columns(page, result.features, result.ignored)
    draw_report_tables(page, result.report_tables)


def draw_saving(page: Page, outcomes: list[RequirementOutcome], saved: str | None) -> None:
    why = "add -o model.json to keep it." if all(outcome.met for outcome in outcomes) else "a requirement failed."
    page.line()
    page.line(f"Saved to {saved}" if saved else f"Not saved: {why}", "bold")


def _draw_scores(page: Page, result: TrainResult) -> None:
    seen, found = result.training_metrics, result.held_out
    if found is None:
        page.line("These scores are from rows that the model saw, so they flatter it.", "yellow")
        page.line("For an honest estimate, add --cv 5 or --validation FILE.")
        page.line()
        page.table(
            ["metric", "training rows", "baseline"],
            [(name, seen[name], result.training_baseline[name]) for name in result.headline],
        )
        return
    draw_verdict(page, found, result.positive)
    page.line(f"Measured on {result.validation}{weighted_by(result.weight)}.", "dim")
    if not result.validation_file:
        page.line(result.holdout.sentence(), "dim")
    elif result.holdout.by != "row":
        page.line(f"Within training: {result.holdout.sentence()}", "dim")
    page.line()
    rows = [
        (name, found.metrics[name], span(found.intervals[name]), found.baseline[name], seen[name])
        for name in result.headline
    ]
    page.table(["metric", "held out", "95% interval", "baseline", "training rows"], rows)


def _draw_new_entities(page: Page, result: TrainResult) -> None:
    if not (new := result.new_entities):
        return
    metric, names = result.headline[0], listed(new.columns)
    if new.known_metrics:
        scores = f"a quick {new.algorithm} has {metric} {figure(new.metrics[metric])}"
        scores += f", against {figure(new.known_metrics[metric])} on known ones"
    else:
        scores = f"{metric} is {figure(new.metrics[metric])}"
    page.line(f"Those scores are for values of {names} that training knew. On new ones, {scores}.")


def _grouped(pairs: Iterable[tuple[str, str]]) -> list[tuple[str, int, str]]:
    groups = defaultdict(list)
    for name, group in pairs:
        groups[group].append(name)
    return [(group, len(names), _first_names(names)) for group, names in groups.items()]


def _first_names(names: list[str]) -> str:
    shown = max(1, sum(length <= NAMES_WIDTH for length in accumulate(len(name) + 2 for name in names)))
    return ", ".join(names[:shown]) + ", ..." * (len(names) > shown)


def draw_columns(page: Page, features: list[FeatureKind], ignored: list[Ignored]) -> None:
    page.heading("Columns")
    used = _grouped((feature.name, feature.kind) for feature in features)
    page.table(
        ["read as", "count", "names"],
        used + _grouped((column.name, f"set aside: {column.reason}") for column in ignored),
    )


def training_json(result: TrainResult, saved: str | None) -> dict[str, Any]:
    content, found = asdict(result), result.held_out
    del content["held_out"], content["report_tables"]
    scores: dict[str, Any] = {
        key: getattr(found, key) if found else {} for key in ("metrics", "intervals", "baseline", "undefined")
    }
    report_tables = {report_table.key: report_table.rows for report_table in result.report_tables}
    return {
        **content,
        **scores,
        "verdict": found and found.verdict,
        **report_tables,
        **threshold_json(result),
        "model": saved,
    }
