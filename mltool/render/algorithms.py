"""The report of `algorithms`: the list of them all, or one with its hyperparameters."""

from mltool.jobs.algorithms import AlgorithmsResult, Description
from mltool.render.page import Page


def draw_algorithms(page: Page, result: AlgorithmsResult) -> None:
    """Draw the list of algorithms, or the details if there is only one."""
    if len(result.algorithms) == 1:
        _draw_one(page, result.algorithms[0])
        return
    page.table(["name", "family", "tasks"], [(one.name, one.family, ", ".join(one.tasks)) for one in result.algorithms])
    page.line()
    page.line("`mltool algorithms NAME` shows an algorithm's hyperparameters and an example.")


def default_as_typed(default: object) -> str:
    """Spell a hyperparameter's value as a user would type it."""
    return "auto" if default is None else str(default).lower()


def _draw_one(page: Page, algorithm: Description) -> None:
    page.heading(f"{algorithm.name}: {' and '.join(algorithm.tasks)}")
    page.line(algorithm.summary)
    if algorithm.settings:
        page.line()
        rows = [
            (one.name, default_as_typed(one.default), f"{one.description}. {one.allowed.capitalize()}.")
            for one in algorithm.settings
        ]
        page.table(["hyperparameter", "default", "meaning"], rows)
    if algorithm.example:
        page.heading("Example")
        page.line(algorithm.example)
