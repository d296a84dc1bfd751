"""Hyperparameter tuning: its options and its report. The search itself is in `algorithms/tuning.py`."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from msgspec import Struct
from msgspec.structs import fields, replace

from mltool.algorithms.hyperparameters import declared_ranges, given_ranges
from mltool.algorithms.registry import name_of
from mltool.core.arrays import Ints
from mltool.core.errors import UsageError, listed
from mltool.core.option_names import option
from mltool.interfaces.dataset import Dataset
from mltool.interfaces.learner import Learner
from mltool.options.flags import as_arguments
from mltool.runtime.run import Run
from mltool.validation.held_out_loss import as_metric

if TYPE_CHECKING:
    from mltool.algorithms.tuning import HyperparameterSearch

SEARCH_TIME_FRACTION = 0.8  # Of a time limit. The rest is for fitting what was found.
ALL_ROWS = None  # In place of an array of rows to search on.


class ScoredSettings(Struct, frozen=True):
    """One trial. The settings of the untuned learner are empty."""

    settings: dict[str, Any]
    score: float | None


class TuningResult(Struct, frozen=True):
    """The report of a hyperparameter search."""

    metric: str
    trials: list[ScoredSettings]  # Best first.
    untuned: float | None  # The score with no search, if that was tried.
    options: list[str]  # The command's arguments that train the same model, as the JSON report gives them.

    def with_threshold(self, threshold: float | None) -> "TuningResult":
        """Add the threshold to the arguments, as a number, since without the search a rule would see other rows."""
        if threshold is None:
            return self
        return replace(self, options=[*self.options, *as_arguments("threshold", threshold)])


class TunedLearner(NamedTuple):
    """A learner with the best hyperparameters of a search, and the report of that search."""

    learner: Learner
    tuning: TuningResult


class Tuner(NamedTuple):
    """A learner, and the search over its hyperparameters."""

    learner: Learner
    search: "HyperparameterSearch"

    def search_each(self, subsets: Sequence[Ints | None], dataset: Dataset, run: Run) -> list[TunedLearner]:
        """Run a search on each subset of the rows, each with an equal part of the time that is left."""
        results = []
        for index, rows in enumerate(subsets):
            searches_left = len(subsets) - index
            sub_run = replace(run, share=run.share / len(subsets)).within(SEARCH_TIME_FRACTION / searches_left)
            results.append(self._search(dataset if rows is None else dataset.take(rows), sub_run))
        return results

    def _search(self, dataset: Dataset, run: Run) -> TunedLearner:
        trials = []
        for trial in self.search.search(self.learner, dataset, run):
            metric, score = as_metric(trial.loss, dataset, run.goal)
            trials.append(ScoredSettings(trial.settings, score if math.isfinite(score) else None))
        best = replace(self.learner, **trials[0].settings)
        untuned = next((trial.score for trial in trials if not trial.settings), None)
        return TunedLearner(best, TuningResult(metric, trials, untuned, options=_arguments_to_repeat(best, run)))


def tuner_for(learner: Learner, fixed: Iterable[str], tune_over: Mapping[str, str], trials: int | None) -> Tuner | None:
    """Return a search over the ranges in `tune_over`, or else the learner's own, or None if there are none.

    The hyperparameters in `fixed`, which the `settings` option gave, stay as they are.
    """
    from mltool.algorithms.tuning import HyperparameterSearch

    given = given_ranges(type(learner), name_of(learner), tune_over)
    fixed_names = {name.replace("-", "_") for name in fixed}
    if both := sorted(given.keys() & fixed_names):
        raise UsageError(f"{listed(both)} has both {option('settings')} and {option('tune_over')}. Choose one.")
    if trials is not None and trials < 1:
        raise UsageError(f"{option('trials')} takes at least 1")
    ranges = given or {name: span for name, span in declared_ranges(type(learner)).items() if name not in fixed_names}
    return Tuner(learner, HyperparameterSearch(ranges, trials, tries_untuned=not given)) if ranges else None


def _arguments_to_repeat(learner: Learner, run: Run) -> list[str]:
    """Return the command's arguments that give this learner and this metric."""
    changed = {
        setting.name: value
        for setting in fields(learner)
        if (value := getattr(learner, setting.name)) != setting.default
    }
    is_default_metric = run.goal.metric in (None, run.goal.loss and run.goal.loss.metric)
    return [
        *as_arguments("algorithm", name_of(learner)),
        *as_arguments("settings", changed),
        *([] if is_default_metric else as_arguments("metric", run.goal.metric)),
    ]
