"""How well a model with no target fits some rows, in words first and figures second."""

from mltool.core.errors import counted, quoted
from mltool.interfaces.dataset import Task
from mltool.jobs.evaluate.unsupervised import ABOUT, Crosstab, StructureEvaluation
from mltool.render.page import Page
from mltool.render.text import span
from mltool.render.verdict import draw_requirements
from mltool.scoring.unsupervised import UnsupervisedAssessment

# Kaufman and Rousseeuw's reading of the mean silhouette.
_SEPARATION = [
    (0.7, "The clusters are clearly apart.", "bold green"),
    (0.5, "The clusters are reasonably apart.", "bold green"),
    (0.25, "The clusters are only weakly apart.", "bold yellow"),
    (-2.0, "The clusters run together: they divide the rows, but are not natural groups.", "bold yellow"),
]
WIDEST_CROSSTAB = 120
_SUBJECTS = {
    Task.CLUSTERING: "Clusters",
    Task.ANOMALY: "Anomalies",
    Task.PROJECTION: "Coordinates",
    Task.MEMORY: "Recall",
}


def draw_summary(page: Page, found: UnsupervisedAssessment) -> None:
    scores = found.metrics
    if "topographic_error" in scores:
        page.line(f"For {1 - (scores['topographic_error'] or 0):.1%} of rows, the two nearest units are neighbours.")
    elif (silhouette := scores.get("silhouette")) is not None:
        page.line(*next(verdict for least, *verdict in _SEPARATION if silhouette > least))
    if (rate := scores.get("anomaly_rate")) is not None:
        page.line(f"It flags {counted(round(rate * found.rows), 'row')} of {found.rows:,} ({rate:.2%}).")


def draw_caveats(page: Page, found: UnsupervisedAssessment) -> None:
    if found.paired_rows < found.rows:
        name = "silhouette" if "silhouette" in found.metrics else "stress"
        page.line(f"The {name} compares every pair of rows, so it is from {found.paired_rows:,} random ones.", "dim")
    for name, why in found.undefined.items():
        page.line(f"{name} is undefined: {why or 'it overflows'}.", "dim")


def draw_structure_evaluation(page: Page, result: StructureEvaluation) -> None:
    found = result.assessment
    against = f", against {quoted(result.target)}" if result.target else ""
    positive = f", with {quoted(result.positive)} as the anomaly" if result.positive is not None else ""
    page.heading(f"{_SUBJECTS[result.task]} of {counted(found.rows, 'row')}{against}{positive}")
    draw_summary(page, found)
    draw_requirements(page, result.requirements)
    page.line()
    rows = [
        (name, value, span(found.intervals[name]), found.baseline[name], ABOUT[name].meaning)
        for name, value in found.metrics.items()
    ]
    page.table(["metric", "model", "95% interval", "baseline", "meaning"], rows)
    draw_caveats(page, found)
    if result.confusion:
        _draw_crosstab(page, result.confusion, "flag" if result.task == Task.ANOMALY else "cluster")


def _draw_crosstab(page: Page, crosstab: Crosstab, subject: str) -> None:
    page.heading(f"Labels by {subject}")
    columns = list(zip(crosstab.predictions, zip(*crosstab.counts, strict=True), strict=True))
    widths = [
        len(max(label, f"{max(row):,}", key=len)) for label, row in zip(crosstab.labels, crosstab.counts, strict=True)
    ]
    if sum(widths) + 2 * len(widths) + len(subject) <= min(page.width, WIDEST_CROSSTAB):
        page.table([subject, *crosstab.labels], [(said, *counts) for said, counts in columns], most=30)
        return
    rows = [
        (said, sum(counts), crosstab.labels[counts.index(max(counts))], max(counts) / sum(counts))
        for said, counts in columns
    ]
    page.table([subject, "rows", "usual label", "its share"], rows, most=30)
