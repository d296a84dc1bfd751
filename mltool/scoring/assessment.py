"""Predictions held against the truth, beside a baseline that ignores the features."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from operator import call
from typing import Literal, TypeAlias

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from mltool.columns.target import RARE_SHARE, Target
from mltool.core.arrays import Array, Floats, Ints, are_whole
from mltool.core.errors import quoted
from mltool.interfaces.dataset import Task
from mltool.runtime import spill
from mltool.runtime.run import Run
from mltool.scoring.requirements import RequirementOutcome, Requirements
from mltool.validation import metrics
from mltool.validation.confidence_intervals import bootstrap
from mltool.validation.rank_test import CLEAR_Z, rank_sum_z

Scores: TypeAlias = dict[str, float | None]
Verdict: TypeAlias = Literal["better", "unclear", "worse", "leak"]


class ScoredRows(Struct, frozen=True, kw_only=True):
    """Predictions beside the truth, both in the user's units."""

    rows: Ints  # Which of the table's rows these are.
    y: Floats
    predictions: Floats
    weights: Floats | None = None  # From `--weight`. Class weights shape only the fit.
    groups: Ints | None = None  # Equal for rows that are not independent, which are resampled together.

    def __len__(self) -> int:
        return len(self.y)

    def take(self, rows: Ints) -> "ScoredRows":
        return ScoredRows(
            rows=self.rows[rows],
            y=self.y[rows],
            predictions=self.predictions[rows],
            weights=None if self.weights is None else self.weights[rows],
            groups=None if self.groups is None else self.groups[rows],
        )

    def resampling_units(self) -> Ints:
        return self.rows if self.groups is None else self.groups


class Confusion(Struct, frozen=True):
    labels: list[str]
    counts: list[list[float]]  # Rows are actual, columns predicted. With weights, each is their sum.


class ClassScore(Struct, frozen=True):
    label: str
    rows: int
    precision: float | None
    recall: float | None
    f1: float | None


class Assessment(Struct, frozen=True):
    rows: int
    headline: list[str]  # The metrics that say most about this kind of target, the main one first.
    verdict: Verdict  # Against the baseline, by the main metric.
    metrics: Scores
    intervals: dict[str, tuple[float, float] | None]
    baseline: Scores
    undefined: dict[str, str]  # Why each null metric is null.
    confusion: Confusion | None
    classes: list[ClassScore]


def defined(values: Mapping[str, float]) -> Scores:
    return {name: float(value) if math.isfinite(value) else None for name, value in values.items()}


def metrics_of(target: Target) -> dict[str, metrics.Metric]:
    return metrics.metrics_for(target.task, target.loss)


def main_loss(target: Target) -> str:
    """The name of the metric that the model was fitted to."""
    return target.loss.metric if target.loss else "log_loss" if target.labels else "rmse"


def measure_of(target: Target, rows: ScoredRows, threshold: float | Floats | None = None) -> metrics.Measure:
    if target.task == Task.REGRESSION:
        measure = metrics.regression_measure(rows.y, rows.predictions[:, 0], target.loss)
    else:
        y, decided = spill.keep(rows.y.astype(np.int64)), spill.keep(target.decide(rows.predictions, threshold))
        measure = metrics.classification_measure(y, rows.predictions, decided, target.positive_class)
    return metrics.weighted(measure, rows.weights)


def scores_of(target: Target, measure: metrics.Measure, rows: int) -> Scores:
    values = metrics.point_estimates(measure, rows)
    return defined({name: values[name] for name in metrics_of(target)})


def score(target: Target, rows: ScoredRows) -> Scores:
    return scores_of(target, measure_of(target, rows), len(rows))


def _baseline_measure(target: Target, rows: ScoredRows) -> metrics.Measure:
    predictions = np.broadcast_to(target.baseline, (len(rows), len(target.baseline)))
    return measure_of(replace(target, threshold=None), replace(rows, predictions=predictions))


def baseline_score(target: Target, rows: ScoredRows, measure: metrics.Measure | None = None) -> Scores:
    scores = scores_of(target, measure or _baseline_measure(target, rows), len(rows))
    return scores | {"r2": round(r2, 12) + 0.0} if (r2 := scores.get("r2")) else scores  # Not 4e-16, where it is 0.


def headline(target: Target) -> list[str]:
    if target.task == Task.REGRESSION:
        return list(dict.fromkeys([main_loss(target), "rmse", "mae", "r2"]))
    if target.positive_class is None:
        return ["accuracy", "balanced_accuracy", "f1", "auc", "log_loss"]
    if target.baseline[target.positive_class] < RARE_SHARE:
        return ["average_precision", "auc", "precision", "recall", "log_loss"]
    return ["auc", "accuracy", "precision", "recall", "log_loss"]


def verdict_of(target: Target, rows: ScoredRows, metric: str, gain: tuple[float, float], has_leaks: bool) -> Verdict:
    """From the 95% interval of a gain in a metric.

    With few positives the bootstrap is too sure of a ranking, so that must also pass a rank test against chance.
    """
    least, most = gain
    if has_leaks:
        return "leak"
    if least > 0 and metric in ("auc", "average_precision") and (positive := target.positive_class) is not None:
        z = rank_sum_z(rows.y == positive, rows.predictions[:, positive], rows.weights, rows.groups)
        return "better" if z > CLEAR_Z else "unclear"
    return "better" if least > 0 else "worse" if most < 0 else "unclear"


def assess(
    target: Target,
    rows: ScoredRows,
    run: Run,
    *,
    threshold: float | Floats | None = None,
    new_labels: Sequence[str] = (),
    has_leaks: bool = False,
) -> Assessment:
    """Every metric with its confidence interval and its baseline, and the verdict."""
    makers = [partial(measure_of, target, rows, threshold), partial(_baseline_measure, target, rows)]
    measure, constant = run.for_cells(len(rows)).map(call, makers)
    scores, baseline = scores_of(target, measure, len(rows)), baseline_score(target, rows, constant)
    leading, about = sorted(headline(target), key=lambda name: scores[name] is None), metrics_of(target)
    main, sign = leading[0], 1 if about[leading[0]].higher_is_better else -1

    def with_gain(weights: Floats) -> dict[str, Floats]:
        values = measure(weights)  # The baseline faces the same resampling, which makes the comparison paired.
        return values | {"gain": sign * (values[main] - (0.5 if main == "auc" else constant(weights)[main]))}

    bounds = bootstrap(with_gain, len(rows), run.child("intervals"), rows.groups)
    confusion, classes = None, list[ClassScore]()
    if target.labels:
        confusion, classes = _by_class(rows, target.decide(rows.predictions, threshold), [*target.labels, *new_labels])
    return Assessment(
        rows=len(rows),
        headline=leading,
        verdict=verdict_of(target, rows, main, bounds["gain"], has_leaks),
        metrics=scores,
        intervals={
            name: None if scores[name] is None or math.isnan(bounds[name][0]) else bounds[name] for name in scores
        },
        baseline=baseline,
        undefined={name: about[name].undefined_when or "it overflows" for name in scores if scores[name] is None},
        confusion=confusion,
        classes=classes,
    )


def _by_class(rows: ScoredRows, decided: Ints, labels: list[str]) -> tuple[Confusion, list[ClassScore]]:
    y, weights = rows.y.astype(np.int64), np.ones(len(rows)) if rows.weights is None else rows.weights
    counts = np.bincount(y * len(labels) + decided, weights, len(labels) ** 2).reshape(len(labels), -1)
    values = metrics.ClassCounts.counter(y, decided, len(labels))(np.array([weights])).per_class()
    scores = ({name: values[name][0, index] for name in ("precision", "recall", "f1")} for index in range(len(labels)))
    classes = [
        ClassScore(label, int(size), **defined(own))
        for label, size, own in zip(labels, np.bincount(y, minlength=len(labels)), scores, strict=True)
    ]
    return Confusion(labels, as_counts(counts).tolist()), classes


def as_counts(totals: Array) -> Array:
    """Sums of weights as integers, unless one of them is not whole."""
    return totals.astype(np.int64) if are_whole(totals) and totals.max(initial=0) < 2**53 else totals


def check_requirements(requirements: Requirements, target: Target) -> None:
    """Before the work: each names a metric that this model has, and whose meaning is settled."""
    requirements.check_names([*metrics_of(target), "rows"])
    if dependent := sorted(requirements.names & metrics.CLASS_SPECIFIC):
        target.refuse_ambiguous_positive(f"a requirement on {dependent[0]}")


def judge(requirements: Requirements, assessment: Assessment, target: Target, run: Run) -> list[RequirementOutcome]:
    """The outcomes, with warnings where good-looking figures would mislead."""
    if target.positive is not None and assessment.metrics["precision"] is None:
        run.listener.caution(
            f"no row is predicted {quoted(target.positive)}. "
            "Give evaluate and predict a lower --threshold, or train with --class-weight balanced."
        )
    outcomes = requirements.judge({**assessment.metrics, "rows": assessment.rows})
    for outcome, idle in zip(outcomes, requirements.judge({**assessment.baseline, "rows": None}), strict=True):
        if idle.met:
            run.listener.caution(f"the baseline, which ignores every feature, also meets {quoted(outcome.expression)}")
    return outcomes
