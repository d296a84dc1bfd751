"""`train --tune`: the options checked, and the search's result as the report gives it."""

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

SEARCH_SHARE = 0.8  # Of a time limit. The rest is for fitting what was found.


class ScoredSettings(Struct, frozen=True):
    settings: dict[str, Any]
    score: float | None


class Tuning(Struct, frozen=True):
    metric: str
    trials: list[ScoredSettings]  # Best first.
    untuned: float | None
    options: list[str]  # The command's arguments that train the same model, as the JSON report gives them.

    def with_threshold(self, threshold: float | None) -> "Tuning":
        """As a number, since without the search a rule would choose on other rows."""
        if threshold is None:
            return self
        return replace(self, options=[*self.options, *as_arguments("threshold", threshold)])


class Tuner(NamedTuple):
    learner: Learner
    plan: "HyperparameterSearch"

    def each(self, samples: Sequence[Ints | None], dataset: Dataset, run: Run) -> list[tuple[Learner, Tuning]]:
        """A search on each sample of the rows; None is all of them."""
        results = []
        for index, rows in enumerate(samples):
            own = replace(run, share=run.share / len(samples)).within(SEARCH_SHARE / (len(samples) - index))
            results.append(self._best(dataset if rows is None else dataset.take(rows), own))
        return results

    def _best(self, dataset: Dataset, run: Run) -> tuple[Learner, Tuning]:
        trials = []
        for trial in self.plan.search(self.learner, dataset, run):
            metric, score = as_metric(trial.loss, dataset, run.goal)
            trials.append(ScoredSettings(trial.settings, score if math.isfinite(score) else None))
        best = replace(self.learner, **trials[0].settings)
        untuned = next((trial.score for trial in trials if not trial.settings), None)
        return best, Tuning(metric, trials, untuned, _options(best, run))


def tuner_for(learner: Learner, fixed: Iterable[str], over: Mapping[str, str], trials: int | None) -> Tuner | None:
    """What `-s` gives stays as it is. There is no tuner where nothing is left to search."""
    from mltool.algorithms.tuning import HyperparameterSearch

    given = given_ranges(type(learner), name_of(learner), over)
    fixed_names = {name.replace("-", "_") for name in fixed}
    if both := sorted(given.keys() & fixed_names):
        raise UsageError(f"{listed(both)} has both {option('settings')} and {option('tune_over')}. Choose one.")
    if trials is not None and trials < 1:
        raise UsageError(f"{option('trials')} takes at least 1")
    ranges = given or {name: one for name, one in declared_ranges(type(learner)).items() if name not in fixed_names}
    return Tuner(learner, HyperparameterSearch(ranges, trials, tries_untuned=not given)) if ranges else None


def _options(learner: Learner, run: Run) -> list[str]:
    values = {setting.name: getattr(learner, setting.name) for setting in fields(learner)}
    changed = {
        setting.name: values[setting.name] for setting in fields(learner) if values[setting.name] != setting.default
    }
    is_usual_metric = run.goal.metric in (None, run.goal.loss and run.goal.loss.metric)
    return [
        *as_arguments("algorithm", name_of(learner)),
        *as_arguments("settings", changed),
        *([] if is_usual_metric else as_arguments("metric", run.goal.metric)),
    ]
