"""Predictions held against the truth, beside a baseline that ignores the features."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from operator import call
from typing import Literal, TypeAlias

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from mltool.core import spool
from mltool.core.arrays import Floats, Ints
from mltool.core.dataset import Task
from mltool.core.errors import quoted
from mltool.core.run import Run
from mltool.features.target import RARE_SHARE, Target
from mltool.validation import metrics
from mltool.validation.intervals import bootstrap
from mltool.workflows.shared.requirements import Outcome, Requirements

Scores: TypeAlias = dict[str, float | None]


class Confusion(Struct, frozen=True):
    labels: list[str]
    counts: list[list[int]]  # Rows are actual, columns predicted.


class ClassScore(Struct, frozen=True):
    label: str
    rows: int
    precision: float | None
    recall: float | None
    f1: float | None


class Assessment(Struct, frozen=True):
    rows: int
    headline: list[str]  # The metrics that say most about this kind of target, the main one first.
    verdict: Literal["better", "unclear", "worse"]  # Against the baseline, by the main metric.
    metrics: Scores
    intervals: dict[str, tuple[float, float] | None]
    baseline: Scores
    undefined: dict[str, str]  # Why each null metric is null.
    confusion: Confusion | None
    classes: list[ClassScore]


def defined(values: Mapping[str, float]) -> Scores:
    return {name: float(value) if math.isfinite(value) else None for name, value in values.items()}


def measure_of(target: Target, y: Floats, predictions: Floats, threshold: float | Floats | None) -> metrics.Measure:
    if target.task == Task.REGRESSION:
        return metrics.regression_measure(y, predictions[:, 0])
    decided = spool.kept(target.decide(predictions, threshold))
    return metrics.classification_measure(spool.kept(y.astype(np.int64)), predictions, decided, target.positive_class)


def scores_of(target: Target, measure: metrics.Measure, rows: int) -> Scores:
    values = metrics.unweighted(measure, rows)
    return defined({name: values[name] for name in metrics.METRICS[target.task]})


def score(target: Target, y: Floats, predictions: Floats) -> Scores:
    return scores_of(target, measure_of(target, y, predictions, None), len(y))


def _baseline_measure(target: Target, y: Floats) -> metrics.Measure:
    predictions = np.broadcast_to(target.baseline, (len(y), len(target.baseline)))
    return measure_of(replace(target, threshold=None), y, predictions, None)


def baseline_score(target: Target, y: Floats, measure: metrics.Measure | None = None) -> Scores:
    scores = scores_of(target, measure or _baseline_measure(target, y), len(y))
    return scores | {"r2": round(r2, 12) + 0.0} if (r2 := scores.get("r2")) else scores  # Not 4e-16, where it is 0.


def headline(target: Target) -> list[str]:
    if target.task == Task.REGRESSION:
        return ["rmse", "mae", "r2"]
    if target.positive_class is None:
        return ["accuracy", "balanced_accuracy", "f1", "auc", "log_loss"]
    if target.baseline[target.positive_class] < RARE_SHARE:
        return ["average_precision", "auc", "precision", "recall", "log_loss"]
    return ["auc", "accuracy", "precision", "recall", "log_loss"]


def assess(
    target: Target,
    y: Floats,
    predictions: Floats,
    run: Run,
    threshold: float | Floats | None = None,
    new_labels: Sequence[str] = (),
    units: Ints | None = None,
) -> Assessment:
    """`units` marks rows that are not independent: those of one group, or one row predicted repeatedly."""
    makers = [partial(measure_of, target, y, predictions, threshold), partial(_baseline_measure, target, y)]
    measure, constant = run.for_cells(len(y)).map(call, makers)
    scores, baseline = scores_of(target, measure, len(y)), baseline_score(target, y, constant)
    leading, about = sorted(headline(target), key=lambda name: scores[name] is None), metrics.METRICS[target.task]
    main, sign = leading[0], 1 if about[leading[0]].higher_is_better else -1

    def with_gain(weights: Floats) -> dict[str, Floats]:
        values = measure(weights)  # The baseline faces the same resampling, which makes the comparison paired.
        return values | {"gain": sign * (values[main] - (0.5 if main == "auc" else constant(weights)[main]))}

    bounds = bootstrap(with_gain, len(y), run.child("intervals"), units)
    confusion, classes = None, list[ClassScore]()
    if target.labels:
        confusion, classes = _by_class(
            y.astype(np.int64), target.decide(predictions, threshold), [*target.labels, *new_labels]
        )
    return Assessment(
        rows=len(y),
        headline=leading,
        verdict="better" if bounds["gain"][0] > 0 else "worse" if bounds["gain"][1] < 0 else "unclear",
        metrics=scores,
        intervals={
            name: None if scores[name] is None or math.isnan(bounds[name][0]) else bounds[name] for name in scores
        },
        baseline=baseline,
        undefined={name: about[name].undefined_when or "it overflows" for name in scores if scores[name] is None},
        confusion=confusion,
        classes=classes,
    )


def _by_class(y: Ints, decided: Ints, labels: list[str]) -> tuple[Confusion, list[ClassScore]]:
    counts = np.bincount(y * len(labels) + decided, minlength=len(labels) ** 2).reshape(len(labels), -1)
    totals = metrics.ClassCounts.counter(y, decided, len(labels))(np.ones((1, len(y))))
    values = totals.per_class()
    scores = ({name: values[name][0, index] for name in ("precision", "recall", "f1")} for index in range(len(labels)))
    classes = [
        ClassScore(label, int(row.sum()), **defined(own))
        for label, row, own in zip(labels, counts, scores, strict=True)
    ]
    return Confusion(labels, counts.tolist()), classes


def judge(requirements: Requirements, assessment: Assessment, target: Target, run: Run) -> list[Outcome]:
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
