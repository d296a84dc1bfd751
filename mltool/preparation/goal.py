"""The `time_limit` and `metric` options, turned into a run's deadline and goal."""

import math
import time
from collections.abc import Iterable
from typing import TYPE_CHECKING

from msgspec.structs import replace

from mltool.core.errors import DataError, UsageError, quoted, suggestion
from mltool.core.option_names import option
from mltool.interfaces.dataset import Task
from mltool.interfaces.learner import Learner
from mltool.runtime.run import Goal, Run
from mltool.scoring.assessment import goal_metrics
from mltool.validation.metrics import METRICS

if TYPE_CHECKING:
    from mltool.preparation.supervised import SupervisedData

LEARNING_TIME_FRACTION = 0.93  # The rest of a time limit is for starting, scoring and saving.
SCORING_SECONDS = 0.3  # Set aside too, since confidence intervals take about as long on any table.


def with_time_limit(run: Run, seconds: float | None) -> Run:
    """Return the run with a deadline for learning, early enough that the whole job ends in time."""
    if seconds is None:
        return run
    if not 0 < seconds < math.inf:
        raise UsageError(f"{option('time_limit')} must be a number of seconds above 0")
    return replace(run, deadline=time.monotonic() + LEARNING_TIME_FRACTION * seconds)


def with_goal(run: Run, prepared: "SupervisedData", metric: str | None) -> Run:
    """Return the run with the metric that early stopping and tuning optimise, and with time set aside for scoring."""
    target = prepared.target
    if (metric := _metric_name(metric)) is not None:
        _check_metric(metric, prepared, run)
    goal = Goal(
        metric=metric or (target.loss.metric if target.loss else None),
        positive=target.positive_class,
        transform=target.transform,
        loss=target.loss,
    )
    scoring_seconds = min(SCORING_SECONDS * (1 + len(target.labels) / 20), max(run.seconds_left, 0) / 2)
    return replace(run, deadline=run.deadline - scoring_seconds, goal=goal)


def _check_metric(metric: str, prepared: "SupervisedData", run: Run) -> None:
    """Refuse a metric that is unknown or undefined for this target, and warn of one that a constant model wins."""
    target = prepared.target
    if metric not in (known := goal_metrics(target, metric)):
        raise UsageError(f"{target.task} has no metric {quoted(metric)} to train for. {suggestion(metric, known)}")
    if target.levels and metric != "pinball":
        raise UsageError(f"quantiles are judged by their pinball loss. Leave out {option('metric')}.")
    if (metric == "mape" and not prepared.truth.all()) or (metric == "rmsle" and prepared.truth.min() <= -1):
        cause = "a zero" if metric == "mape" else "a value of -1 or less"
        raise DataError(
            f"{option('metric', metric)} is undefined, since {quoted(target.name)} has {cause}. "
            f"Try {option('metric', 'mae')}."
        )
    if metric in ("recall", "sensitivity", "specificity") and len(target.labels) == 2:
        run.listener.caution(
            f"always predicting one class has a perfect {metric}. Try {option('metric', 'balanced_accuracy')} or f1."
        )


def implies_regression(learners: Iterable[Learner], metrics: Iterable[str | None]) -> bool:
    """Return whether a learner's loss or one of these metrics makes sense only for a numeric target."""
    has_regression_loss = any(
        learner.regression_loss or getattr(learner, "loss", None) == "squared" for learner in learners
    )
    return has_regression_loss or any(_metric_name(name) in METRICS[Task.REGRESSION] for name in metrics)


def _metric_name(as_typed: str | None) -> str | None:
    return as_typed and as_typed.lower().replace("-", "_")
