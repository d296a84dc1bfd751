"""The report of a search."""

from typing import Any

import numpy as np

from mltool.core.errors import counted
from mltool.render.charts import Axis, Series, draw_chart
from mltool.render.page import Page
from mltool.workflows.evolve.job import EvolveResult, History
from mltool.workflows.evolve.problem import Solution

MOST_NAMES = 100
MOST_FRONT_ROWS = 9
_STOPPED = {
    "converged": "converged, as fresh starts found nothing better",
    "exhausted": "tried every possible point",
    "evaluations": "stopped at the limit of evaluations (see --evaluations)",
    "time-limit": "stopped at --time-limit",
}


def _precise(value: Any, digits: int = 8) -> str:
    """An optimum deserves more digits than a score does."""
    if isinstance(value, list):
        more = f" and {len(value) - MOST_NAMES:,} more; --json has them" if len(value) > MOST_NAMES else ""
        return ", ".join(_precise(part, digits) for part in value[:MOST_NAMES]) + more or "none"
    if isinstance(value, float):
        return f"{value:.2f}".removesuffix(".00") if 1e6 <= abs(value) < 1e15 else f"{value:.{digits}g}"
    return "-" if value is None else str(value)


def _short(text: str, width: int = 60) -> str:
    return text if len(text) <= width else text[: width - 3] + "..."


def draw_evolution(page: Page, result: EvolveResult, history: History, written: dict[str, str]) -> None:
    best, [aim, *others] = result.best, result.objectives
    if not best.feasible:
        page.heading("No feasible point was found")
        page.line(f"The nearest, shown below, breaks: {'; '.join(best.broken or result.constraints)}", "red")
    elif others:
        page.heading(f"A Pareto front of {counted(len(result.front), 'point')}")
    else:
        extreme = "Least" if aim.direction == "minimize" else "Greatest"
        page.heading(f"{extreme} {_short(aim.expression, 50)}: {_precise(best.value, 10)}")
    restarts = f" and {counted(result.restarts, 'restart')}" * bool(result.restarts)
    page.line(f"{result.algorithm} {_STOPPED[result.stopped]}.")
    page.line(
        f"It made {counted(result.evaluations, 'evaluation')}{restarts}"
        + f"; {result.failed:,} had no result" * bool(result.failed)
        + ".",
        "dim",
    )
    if others and best.feasible:
        _draw_front(page, result)
        page.heading(f"A balanced point: {_precise(best.values)}")
    _draw_solution(page, best)
    if not others:
        _draw_convergence(page, history)
    if written:
        page.line()
        page.line("Saved " + ", ".join(f"the {role} to {path}" for role, path in written.items()), "bold")


def _draw_solution(page: Page, best: Solution) -> None:
    for header, values in (("variable", best.variables), ("held at its usual value", best.held)):
        if values:
            page.line()
            page.table([header, "value"], [(name, _precise(value)) for name, value in values.items()], MOST_NAMES)
    for title, names in (("Tour", best.tour), ("Chosen", best.chosen)):
        if names is not None:
            page.line()
            page.line(f"{title} ({len(names):,}): {_precise(names)}")
    if best.held_out:
        chosen, every = best.held_out["chosen"], best.held_out["all"]
        page.heading("On rows that the search never saw")
        page.table(
            ["metric", "chosen features", "all features"], [(name, chosen[name], every[name]) for name in chosen]
        )
    elif best.outputs and list(best.outputs.values()) != best.values:
        page.line()
        page.table(["output", "value"], [(name, _precise(value)) for name, value in best.outputs.items()], MOST_NAMES)


def _draw_front(page: Page, result: EvolveResult) -> None:
    titles = [f"{aim.direction} {_short(aim.expression, 30)}" for aim in result.objectives]
    values = np.array([solution.values for solution in result.front], float)
    for other in range(1, min(len(titles), 4)):
        page.line()
        draw_chart(
            page, [Series(values[:, 0], values[:, other], joined=False)], Axis(titles[0]), Axis(titles[other]), 11
        )
    spread = np.linspace(0, len(values) - 1, min(len(values), MOST_FRONT_ROWS)).round().astype(int)
    shown = [result.front[row] for row in spread]
    points = [solution.variables or {"chosen": solution.chosen} for solution in shown]
    names = [name for name, value in points[0].items() if not isinstance(value, list) or name == "chosen"][:4]
    rows = [
        [*solution.values, *(_short(_precise(point[name], 5)) for name in names)]
        for solution, point in zip(shown, points, strict=True)
    ]
    page.line()
    page.table([*(_short(aim.expression, 20) for aim in result.objectives), *names], rows)
    if len(shown) < len(values):
        page.line(f"{len(shown)} of {len(values):,} points; -o front.csv writes them all", "dim")


def _draw_convergence(page: Page, history: History) -> None:
    is_feasible = history.violations == 0
    label, values = ("best value", history.best[:, 0]) if is_feasible.any() else ("violation", history.violations)
    shown = (is_feasible if is_feasible.any() else True) & np.isfinite(values)
    evaluations, values = history.evaluations[shown], values[shown]
    if len(np.unique(values)) < 2:
        return
    positive = values[values > 0]
    is_wide = bool(values.min() >= 0 and positive.max() > 1000 * positive.min())
    page.line()
    line = Series(evaluations, np.maximum(values, positive.min()) if is_wide else values)
    draw_chart(page, [line], Axis("evaluations"), Axis(label, log=is_wide), 7)
