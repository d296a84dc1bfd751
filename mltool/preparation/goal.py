"""`--time-limit` and `--metric`, as a run carries them."""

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
from mltool.scoring.assessment import metrics_of
from mltool.validation.metrics import METRICS

if TYPE_CHECKING:
    from mltool.preparation.supervised import Prepared

LEARNING_SHARE = 0.93  # The rest of a time limit is for starting, scoring and saving.
SCORING_SECONDS = 0.3  # Set aside too, since intervals take about as long on any table.


def with_time_limit(run: Run, seconds: float | None) -> Run:
    if seconds is None:
        return run
    if not 0 < seconds < math.inf:
        raise UsageError(f"{option('time_limit')} must be a number of seconds above 0")
    return replace(run, deadline=time.monotonic() + LEARNING_SHARE * seconds)


def with_goal(run: Run, prepared: "Prepared", metric: str | None) -> Run:
    target, name = prepared.target, _metric_name(metric)
    if name is not None and name not in (known := metrics_of(target)):
        raise UsageError(f"{target.task} has no metric {quoted(name)}. {suggestion(name, known)}")
    if (name == "mape" and not prepared.truth.all()) or (name == "rmsle" and prepared.truth.min() <= -1):
        cause = "a zero" if name == "mape" else "a value of -1 or less"
        raise DataError(
            f"{option('metric', name)} is undefined, since {quoted(target.name)} has {cause}. "
            f"Try {option('metric', 'mae')}."
        )
    if name in ("recall", "sensitivity", "specificity") and len(target.labels) == 2:
        run.listener.caution(
            f"always saying one class has a perfect {name}. Try {option('metric', 'balanced_accuracy')} or f1."
        )
    scoring = min(SCORING_SECONDS * (1 + len(target.labels) / 20), max(run.seconds_left, 0) / 2)
    name = name or (target.loss.metric if target.loss else None)
    goal = Goal(name, target.positive_class, target.transform, target.loss)
    return replace(run, deadline=run.deadline - scoring, goal=goal)


def implies_regression(learners: Iterable[Learner], metrics: Iterable[str | None]) -> bool:
    """Whether a learner's loss or one of these metrics makes sense only for a numeric target."""
    has_loss = any(one.regression_loss or getattr(one, "loss", None) == "squared" for one in learners)
    return has_loss or any(_metric_name(name) in METRICS[Task.REGRESSION] for name in metrics)


def _metric_name(typed: str | None) -> str | None:
    return typed and typed.lower().replace("-", "_")
