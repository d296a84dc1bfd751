"""The parts that the reports of supervised and unsupervised training share."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import accumulate

from mltool.columns.schema import IgnoredColumn
from mltool.core.option_names import option
from mltool.jobs.train.output import TypedFeature
from mltool.render.page import Page
from mltool.scoring.requirements import RequirementOutcome

NAMES_WIDTH = 90


def _first_names(names: list[str]) -> str:
    shown = max(1, sum(length <= NAMES_WIDTH for length in accumulate(len(name) + 2 for name in names)))
    return ", ".join(names[:shown]) + ", ..." * (len(names) > shown)


def _grouped(pairs: Iterable[tuple[str, str]]) -> list[tuple[str, int, str]]:
    """Turn pairs of a name and its group into a row for each group: the group, its size and its first names."""
    groups = defaultdict(list)
    for name, group in pairs:
        groups[group].append(name)
    return [(group, len(names), _first_names(names)) for group, names in groups.items()]


def draw_columns(page: Page, features: list[TypedFeature], ignored: list[IgnoredColumn]) -> None:
    """Draw the features grouped by type, and the ignored columns grouped by reason."""
    page.heading("Columns")
    used = _grouped((feature.name, feature.kind) for feature in features)
    page.table(
        ["read as", "count", "names"],
        used + _grouped((column.name, f"set aside: {column.reason}") for column in ignored),
    )


def draw_saving(page: Page, outcomes: list[RequirementOutcome], saved: str | None) -> None:
    """Draw where the model was saved, or why it was not."""
    all_met = all(outcome.met for outcome in outcomes)
    why = f"add {option('output', 'model.json')} to keep it." if all_met else "a requirement failed."
    page.line()
    page.line(f"Saved to {saved}" if saved else f"Not saved: {why}", "bold")
