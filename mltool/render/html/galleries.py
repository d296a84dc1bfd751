"""The plots that suit each kind of result."""

from collections.abc import Iterator
from functools import singledispatch

import numpy as np

from mltool.core.arrays import Array, Floats, systematic_sample
from mltool.core.errors import quoted
from mltool.jobs.evaluate.plots import DiagnosticPlots
from mltool.jobs.evaluate.supervised import EvaluateResult
from mltool.jobs.evaluate.unsupervised import UnsupervisedEvaluateResult
from mltool.jobs.forecast.result import ForecastResult
from mltool.jobs.inspect.table import TableInspection
from mltool.jobs.pca import PcaResult
from mltool.render.html.forecast import forecast_plots
from mltool.render.html.plots import COLOURS, Groups, Plot, heatmap, histogram, plot, points, ranking, series
from mltool.render.html.shapes import shape_plots
from mltool.render.inspect import leading_gains
from mltool.validation.lift import Tenth
from mltool.validation.thresholds import ThresholdCurve

MAX_POINTS = 1500
MAX_BARS = 15
MAX_CELLS = 30


@singledispatch
def _gallery(result: object) -> Iterator[Plot]:
    yield from ()


_gallery.register(ForecastResult, forecast_plots)


def plots_of(result: object) -> list[Plot]:
    """Return the plots for a job's result, or none if it has no plots."""
    return [*_gallery(result), *shape_plots(result)]


def _sampled(x: Array, y: Array) -> tuple[Array, Array]:
    rows = systematic_sample(len(x), MAX_POINTS)
    return x[rows], y[rows]


def _coloured(x: Array, y: Array, codes: Array, names: list[str]) -> Groups:
    """Group a sample of points by class, or as one group where there are no classes or too many."""
    if not 1 < len(names) <= len(COLOURS):
        return {"": _sampled(x, y)}
    codes = codes[systematic_sample(len(codes), MAX_POINTS)]
    x, y = _sampled(x, y)
    return {name: (x[codes == code], y[codes == code]) for code, name in enumerate(names)}


def _row_normalised(counts: Array) -> Floats:
    """Return each row of counts divided by its sum."""
    return counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)


@_gallery.register
def _evaluation(result: EvaluateResult) -> Iterator[Plot]:
    assert result.diagnostics
    diagnostics = result.diagnostics
    confusion = result.assessment.confusion
    yield from _classification(result, diagnostics) if confusion else _regression(result.target, diagnostics)
    if result.lift:
        yield from _lift(result.lift, result.amount)
    if confusion and len(confusion.labels) <= MAX_CELLS:
        counts = np.array(confusion.counts)
        paint = heatmap(_row_normalised(counts), confusion.labels, confusion.labels, counts)
        yield plot("Confusion matrix", "Shaded by the share of each actual class.", paint, x="predicted", y="actual")
    if leading := diagnostics.importance[:MAX_BARS]:
        paint = ranking([one.name for one in leading], [one.value for one in leading], [one.error for one in leading])
        loss = f"rise in {'log loss' if confusion else 'RMSE'}"
        yield plot("Feature importance", "Permutation importance: the cost of shuffling each column.", paint, loss)


def _lift(table: list[Tenth], amount: str | None) -> Iterator[Plot]:
    tenths = np.arange(1, 11)
    means = {name: (tenths, np.array([getattr(one, name) for one in table])) for name in ("actual", "predicted")}
    paint = series(means, marker="o", markersize=4)
    yield plot("Lift", "The steeper, the better it ranks.", paint, x="tenth, from the highest predictions", y="mean")
    captured = {"target": [one.captured for one in table], f"{amount} (amount)": [one.amount_captured for one in table]}
    curves = {name: (np.arange(11) / 10, np.array([0, *ys])) for name, ys in captured.items() if None not in ys}
    if curves:
        paint = series(curves, slope=1, square=True, marker="o", markersize=3)
        yield plot("Cumulative gains", "The dashes are chance.", paint, x="share of the list", y="share captured")


def _thinned(curve: ThresholdCurve, x: Floats, y: Floats) -> tuple[Array, Array]:
    """Keep points evenly along the curve's length, so that a rare class's steep start keeps its shape."""
    length = curve.true_positives / curve.true_positives[-1] + curve.false_positives / curve.false_positives[-1]
    kept = np.unique(np.searchsorted(length, np.linspace(0, 2, 800)))
    return x[kept], y[kept]


def _classification(result: EvaluateResult, diagnostics: DiagnosticPlots) -> Iterator[Plot]:
    rocs = {}
    precisions = {}
    for label, curve in diagnostics.curves.items():
        rocs[label] = _thinned(curve, 1 - curve.values("specificity"), curve.values("recall"))
        recall, precision = _thinned(curve, curve.values("recall"), curve.values("precision"))
        precisions[label] = recall, np.append(precision[1], precision[1:])  # The first cut has no precision.
    is_binary = result.positive is not None
    if diagnostics.curves:
        first = next(iter(diagnostics.curves.values()))
        about = "The dashes are chance." if is_binary else "Common classes, each against the rest."
        yield plot(
            "ROC curve", about, series(rocs, slope=1, square=True), x="false positive rate", y="true positive rate"
        )
        prevalence = first.true_positives[-1] / (first.true_positives[-1] + first.false_positives[-1])
        paint = series(
            precisions, slope=0 if is_binary else None, intercept=prevalence, square=True, drawstyle="steps-pre"
        )
        yield plot("Precision-recall curve", about, paint, x="recall", y="precision")
    subject = quoted(str(result.positive), 20) if is_binary else "the predicted class"
    paint = series({"": (diagnostics.predicted, diagnostics.observed)}, slope=1, marker="o", markersize=4)
    yield plot(
        "Calibration",
        "On the dashes, probabilities come true.",
        paint,
        x=f"probability of {subject}",
        y="observed frequency",
    )


def _regression(target: str, diagnostics: DiagnosticPlots) -> Iterator[Plot]:
    predicted = diagnostics.predicted
    residuals = diagnostics.observed - diagnostics.predicted
    paint = points({"": _sampled(predicted, diagnostics.observed)}, slope=1)
    yield plot("Actual against predicted", "On the dashes, the model is right.", paint, x="predicted", y=target)
    paint = points({"": _sampled(predicted, residuals)}, slope=0)
    yield plot(
        "Residuals",
        "A curve or a funnel is a pattern left over.",
        paint,
        x="predicted",
        y="residual (actual - predicted)",
    )
    yield plot(
        "Spread of residuals",
        f"Of {len(predicted):,} rows.",
        histogram(residuals),
        x="residual (actual - predicted)",
        y="rows",
    )


@_gallery.register
def _structure(result: UnsupervisedEvaluateResult) -> Iterator[Plot]:
    if (table := result.confusion) and max(len(table.labels), len(table.predictions)) <= MAX_CELLS:
        counts = np.array(table.counts)
        paint = heatmap(_row_normalised(counts), table.labels, list(map(str, table.predictions)), counts)
        yield plot(
            "Confusion matrix", "Shaded by the share of each label.", paint, x="prediction", y=result.target or ""
        )


@_gallery.register
def _table(result: TableInspection) -> Iterator[Plot]:
    numbers = result.sample.numbers
    target = result.target
    if gains := leading_gains(result.columns)[:MAX_BARS]:
        paint = ranking([name for name, _ in gains], [gain for _, gain in gains])
        yield plot("Information gain", "What each column alone says of the target.", paint, "bits")
    if incomplete := sorted((one for one in result.columns if one.gaps), key=lambda one: -one.gaps)[:MAX_BARS]:
        paint = ranking([one.name for one in incomplete], [100 * one.gaps / result.rows for one in incomplete])
        yield plot("Missing values", "The columns with the most.", paint, "% of rows")
    if len(numbers) < 2:
        return
    names = list(numbers)
    strengths = np.abs(result.sample.correlations) - 2 * np.eye(len(numbers))
    shown = np.sort(np.argsort(-strengths.max(axis=1), kind="stable")[:20])
    sides = [names[at] for at in shown]
    paint = heatmap(result.sample.correlations[np.ix_(shown, shown)], sides, sides)
    yield plot("Correlations", "Pearson's r between numbers.", paint)
    first, second = np.unravel_index(strengths.argmax(), strengths.shape)
    pairs = {(names[first], names[second]): "The most correlated pair."}
    if target and (informative := [name for name, _ in leading_gains(result.columns) if name in numbers]):
        if not target.classes and target.name in numbers:
            pairs = {(name, target.name): "The target against an informative column." for name in informative[:3]}
        elif len(informative) > 1:
            pairs = {(informative[0], informative[1]): "The two most informative numbers."}
    labels = [one.value for one in target.classes] if target else []
    for (x, y), caption in pairs.items():
        yield plot("Scatter", caption, points(_coloured(numbers[x], numbers[y], result.sample.y, labels)), x=x, y=y)


@_gallery.register
def _components(result: PcaResult) -> Iterator[Plot]:
    assert result.found.spectrum and result.scatter
    spectrum = result.found.spectrum
    scores, colours = result.scatter
    ratios = np.concatenate([spectrum.explained_variance_ratio, spectrum.later_variance_ratio])[:MAX_CELLS]
    names = [f"pc{n} ({ratio:.0%})" for n, ratio in enumerate(ratios, 1)]
    steps = np.arange(1, len(ratios) + 1)
    paint = series({"each": (steps, ratios), "cumulative": (steps, np.cumsum(ratios))}, marker="o", markersize=3)
    yield plot("Scree plot", "The variance along each component.", paint, x="component", y="explained variance ratio")
    if scores.shape[1] == 1:
        yield plot("Scores", "Along the one component.", histogram(scores[:, 0]), x=names[0], y="rows")
    else:
        x, y = scores.T
        groups = _coloured(x, y, colours.codes, colours.categories) if colours else {"": (x, y)}
        caption = f"Coloured by {quoted(colours.name, 24)}." if colours else "The rows on the first two components."
        yield plot("Scores", caption, points(groups), x=names[0], y=names[1])
    columns = list(spectrum.loadings)
    loadings = np.array([row[:6] for row in spectrum.loadings.values()])
    shown = np.sort(np.argsort(-np.abs(loadings).max(axis=1), kind="stable")[:20])
    paint = heatmap(loadings[shown], [columns[at] for at in shown], [f"pc{n + 1}" for n in range(loadings.shape[1])])
    yield plot("Loadings", "Each column's weight in each component.", paint)
