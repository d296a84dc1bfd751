"""The plots that suit each kind of result."""

from collections.abc import Iterator
from functools import singledispatch

import numpy as np

from mltool.core.arrays import Array, Floats, spread_sample
from mltool.core.errors import quoted
from mltool.jobs.evaluate.plots import Diagnostics
from mltool.jobs.evaluate.supervised import EvaluateResult
from mltool.jobs.evaluate.unsupervised import StructureEvaluation
from mltool.jobs.inspect.table import TableInspection
from mltool.jobs.pca import PcaResult
from mltool.render.html.plots import COLOURS, Groups, Plot, heatmap, histogram, plot, points, ranking, series
from mltool.render.inspect import leading_gains
from mltool.validation.thresholds import ThresholdCurve

MOST_POINTS = 1500
MOST_BARS = 15
MOST_CELLS = 30


@singledispatch
def _gallery(result: object) -> Iterator[Plot]:
    yield from ()


def plots_of(result: object) -> list[Plot]:
    return list(_gallery(result))


def _sampled(x: Array, y: Array) -> tuple[Array, Array]:
    rows = spread_sample(len(x), MOST_POINTS)
    return x[rows], y[rows]


def _coloured(x: Array, y: Array, codes: Array, names: list[str]) -> Groups:
    """In one colour where there are no classes, or too many."""
    if not 1 < len(names) <= len(COLOURS):
        return {"": _sampled(x, y)}
    codes, (x, y) = _sampled(codes, codes)[0], _sampled(x, y)
    return {name: (x[codes == code], y[codes == code]) for code, name in enumerate(names)}


def _shares(counts: Array) -> Floats:
    return counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)


@_gallery.register
def _evaluation(result: EvaluateResult) -> Iterator[Plot]:
    assert result.diagnostics
    found, confusion = result.diagnostics, result.assessment.confusion
    yield from _classification(result, found) if confusion else _regression(result.target, found)
    if confusion and len(confusion.labels) <= MOST_CELLS:
        counts = np.array(confusion.counts)
        paint = heatmap(_shares(counts), confusion.labels, confusion.labels, counts)
        yield plot("Confusion", "Shaded by the share of each actual class.", paint, "predicted", "actual")
    if leading := found.importance[:MOST_BARS]:
        paint = ranking([one.name for one in leading], [one.value for one in leading], [one.error for one in leading])
        loss = f"rise in {'log loss' if confusion else 'RMSE'}"
        yield plot("Importance", "What shuffling each column costs.", paint, loss)


def _thinned(cuts: ThresholdCurve, x: Floats, y: Floats) -> tuple[Array, Array]:
    """Evenly along the curve's length, so that a rare class's steep start keeps its points."""
    length = cuts.hits / cuts.hits[-1] + cuts.alarms / cuts.alarms[-1]
    kept = np.unique(np.searchsorted(length, np.linspace(0, 2, 800)))
    return x[kept], y[kept]


def _classification(result: EvaluateResult, found: Diagnostics) -> Iterator[Plot]:
    rocs, precisions = {}, {}
    for label, cuts in found.cuts.items():
        rocs[label] = _thinned(cuts, 1 - cuts.values("specificity"), cuts.values("recall"))
        recall, precision = _thinned(cuts, cuts.values("recall"), cuts.values("precision"))
        precisions[label] = recall, np.append(precision[1], precision[1:])  # The first cut has no precision.
    is_binary = result.positive is not None
    if found.cuts:
        [first, *_], about = (
            found.cuts.values(),
            "The dashes are chance." if is_binary else "Common classes, each against the rest.",
        )
        yield plot("ROC curve", about, series(rocs, 1, square=True), "share of negatives flagged", "recall")
        share = first.hits[-1] / (first.hits[-1] + first.alarms[-1])
        paint = series(precisions, 0 if is_binary else None, share, square=True, drawstyle="steps-pre")
        yield plot("Precision and recall", about, paint, "recall", "precision")
    subject = quoted(str(result.positive), 20) if is_binary else "the predicted class"
    paint = series({"": (found.said, found.happened)}, 1, marker="o", markersize=4)
    yield plot(
        "Calibration", "On the dashes, probabilities come true.", paint, f"probability of {subject}", "share that were"
    )


def _regression(target: str, found: Diagnostics) -> Iterator[Plot]:
    said, misses = found.said, found.happened - found.said
    paint = points({"": _sampled(said, found.happened)}, 1)
    yield plot("Actual against predicted", "On the dashes, the model is right.", paint, "predicted", target)
    paint = points({"": _sampled(said, misses)}, 0)
    yield plot("Residuals", "A curve or a funnel is a pattern left over.", paint, "predicted", "actual less predicted")
    yield plot("Spread of residuals", f"Of {len(said):,} rows.", histogram(misses), "actual less predicted", "rows")


@_gallery.register
def _structure(result: StructureEvaluation) -> Iterator[Plot]:
    if (table := result.confusion) and max(len(table.labels), len(table.predictions)) <= MOST_CELLS:
        counts = np.array(table.counts)
        paint = heatmap(_shares(counts), table.labels, list(map(str, table.predictions)), counts)
        yield plot("Confusion", "Shaded by the share of each label.", paint, "prediction", result.target or "")


@_gallery.register
def _table(result: TableInspection) -> Iterator[Plot]:
    numbers, target = result.sample.numbers, result.target
    if gains := leading_gains(result.columns)[:MOST_BARS]:
        paint = ranking([name for name, _ in gains], [gain for _, gain in gains])
        yield plot("Information gain", "What each column alone says of the target.", paint, "bits")
    if gappy := sorted((one for one in result.columns if one.gaps), key=lambda one: -one.gaps)[:MOST_BARS]:
        paint = ranking([one.name for one in gappy], [100 * one.gaps / result.rows for one in gappy])
        yield plot("Gaps", "The emptiest columns.", paint, "% of rows")
    if len(numbers) < 2:
        return
    names, strengths = list(numbers), np.abs(result.sample.correlations) - 2 * np.eye(len(numbers))
    shown = np.sort(np.argsort(-strengths.max(axis=1), kind="stable")[:20])
    sides = [names[at] for at in shown]
    paint = heatmap(result.sample.correlations[np.ix_(shown, shown)], sides, sides)
    yield plot("Correlations", "Pearson's r between numbers.", paint)
    first, second = np.unravel_index(strengths.argmax(), strengths.shape)
    pairs = {(names[first], names[second]): "The most correlated pair."}
    if target and (telling := [name for name, _ in leading_gains(result.columns) if name in numbers]):
        if not target.classes and target.name in numbers:
            pairs = {(name, target.name): "The target against a telling column." for name in telling[:3]}
        elif len(telling) > 1:
            pairs = {(telling[0], telling[1]): "The two most telling numbers."}
    labels = [level.value for level in target.classes] if target else []
    for (x, y), caption in pairs.items():
        yield plot("Scatter", caption, points(_coloured(numbers[x], numbers[y], result.sample.y, labels)), x, y)


@_gallery.register
def _components(result: PcaResult) -> Iterator[Plot]:
    assert result.found.spectrum and result.scatter
    spectrum, (scores, colours) = result.found.spectrum, result.scatter
    ratios = np.concatenate([spectrum.explained_variance_ratio, spectrum.later_variance_ratio])[:MOST_CELLS]
    names, steps = [f"pc{n} ({ratio:.0%})" for n, ratio in enumerate(ratios, 1)], np.arange(1, len(ratios) + 1)
    paint = series({"each": (steps, ratios), "so far": (steps, np.cumsum(ratios))}, marker="o", markersize=3)
    yield plot("Scree", "The variance along each component.", paint, "component", "share of the variance")
    if scores.shape[1] == 1:
        yield plot("Scores", "Along the one component.", histogram(scores[:, 0]), names[0], "rows")
    else:
        x, y = scores.T
        groups = _coloured(x, y, colours.codes, colours.categories) if colours else {"": (x, y)}
        caption = f"Coloured by {quoted(colours.name, 24)}." if colours else "The rows on the first two components."
        yield plot("Scores", caption, points(groups), *names[:2])
    columns, loadings = list(spectrum.loadings), np.array([row[:6] for row in spectrum.loadings.values()])
    shown = np.sort(np.argsort(-np.abs(loadings).max(axis=1), kind="stable")[:20])
    paint = heatmap(loadings[shown], [columns[at] for at in shown], [f"pc{n + 1}" for n in range(loadings.shape[1])])
    yield plot("Loadings", "Each column's weight in each component.", paint)
