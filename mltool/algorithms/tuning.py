"""Hyperparameter tuning: a search for the settings with the lowest validation loss."""

import math
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from mltool.algorithms.fitting import cross_fit, validation_folds
from mltool.algorithms.hyperparameters import HyperparameterRange
from mltool.algorithms.search.bayesian import BayesianOptimisation
from mltool.algorithms.search.loop import GenerationBudget, SearchBudget, SearchLoop, SearchObjective
from mltool.core.arrays import Floats
from mltool.core.errors import DataError, MltoolError
from mltool.core.option_names import option
from mltool.interfaces.dataset import Dataset
from mltool.interfaces.learner import Learner
from mltool.interfaces.search_space import SearchSpace
from mltool.interfaces.searcher import Population, Searcher
from mltool.runtime.run import Run
from mltool.validation.held_out_loss import held_out_loss

DEFAULT_TRIALS = 40


class Trial(NamedTuple):
    """One combination of hyperparameters, and its validation loss."""

    settings: dict[str, Any]
    loss: float  # Infinite where the fit failed.


class TuningObjective(SearchObjective):
    """The objective of the search: the validation loss of a learner at each point of its hyperparameter space."""

    default_budget = DEFAULT_TRIALS

    def __init__(self, learner: Learner, ranges: dict[str, HyperparameterRange], dataset: Dataset, run: Run) -> None:
        self._learner = learner
        self._ranges = ranges
        self._dataset = dataset
        self._run = run
        self._folds = validation_folds(dataset, run)
        if not self._folds:
            kind = "groups" if dataset.groups is not None else "rows" if dataset.times is None else "rows or times"
            raise DataError(
                f"there are too few {kind} to both choose settings and score them. Leave out {option('tune')}."
            )
        self._held_out = dataset.take(np.concatenate([fold.held_out for fold in self._folds]))
        self.space = SearchSpace(
            np.array([value_range.cardinality for value_range in ranges.values()]), np.zeros(len(ranges), bool)
        )
        self.distinct_points = self.space.size
        self.trials: dict[str, Trial] = {}
        self.failure: MltoolError | None = None

    def initial_population(self, points: Floats) -> Floats:
        """Start from the learner's own settings or, where the grid is small, from all of it."""
        if self.distinct_points <= DEFAULT_TRIALS / 2:
            return self.space.encode(np.indices(self.space.cardinalities.tolist()).reshape(self.space.width, -1).T)
        defaults = [value_range.position_of(getattr(self._learner, name)) for name, value_range in self._ranges.items()]
        return np.vstack([defaults, points[1:]])

    def evaluate(self, points: Floats, turn: GenerationBudget) -> tuple[Population, int]:
        combinations = [self._settings_at(point) for point in points[: turn.allowance].tolist()]
        self.run_trials(combinations)
        losses = np.array(
            [self.trials[repr(settings)].loss for settings in combinations if repr(settings) in self.trials]
        )
        return Population(points[: len(losses)], losses[:, None], np.zeros(len(losses))), len(losses)

    def _settings_at(self, point: list[float]) -> dict[str, Any]:
        return {
            name: value_range.at(position)
            for (name, value_range), position in zip(self._ranges.items(), point, strict=True)
        }

    def run_trials(self, combinations: list[dict[str, Any]]) -> None:
        """Fit and score those combinations that have not been tried, and add them to `trials`."""
        new = list(
            {repr(settings): settings for settings in combinations if repr(settings) not in self.trials}.values()
        )
        jobs = [(settings, not (self.trials or index)) for index, settings in enumerate(new)]
        for settings, loss in zip(new, self._run.jobs(self._loss_of, jobs, self._run.total_threads), strict=True):
            if isinstance(loss, MltoolError):
                self.failure = self.failure or loss
                loss = math.inf
            if loss is not None:
                self.trials[repr(settings)] = Trial(settings, loss)

    def _loss_of(self, job: tuple[dict[str, Any], bool], run: Run) -> float | MltoolError | None:
        """Return a combination's loss or its error. Once time is up return None, except for the very first trial."""
        settings, is_first = job
        run = run.child("trial", 0).muted()
        if run.is_past_deadline and not is_first:
            return None
        try:
            out_of_fold = cross_fit(
                replace(self._learner, **settings), self._dataset, self._folds, run, select_on_held_out=True
            )
            return held_out_loss(self._held_out, out_of_fold.predictions, run.goal)
        except MltoolError as error:
            return error


class HyperparameterSearch(NamedTuple):
    """How to tune a learner. The default searcher is Bayesian optimisation."""

    ranges: dict[str, HyperparameterRange]
    most_trials: int | None = None
    tries_untuned: bool = True  # A default of `auto` lies in no range, and may be the best of all.
    searcher: Searcher = BayesianOptimisation()

    def search(self, learner: Learner, dataset: Dataset, run: Run) -> list[Trial]:
        """Run the search, and return every trial, best first."""
        objective = TuningObjective(learner, self.ranges, dataset, run)
        if self.tries_untuned:
            objective.run_trials([{}])
        trials = self.most_trials or (None if run.deadline < math.inf else DEFAULT_TRIALS)
        trials = trials and max(1, trials - self.tries_untuned)
        seconds = max(run.seconds_left, 1e-3) if run.deadline < math.inf else None
        loop = SearchLoop(self.searcher, objective, SearchBudget(trials, seconds), run)
        loop.finish(lambda: loop.show(loop.progress.evaluations, f"{len(objective.trials)} settings tried"))
        tried = sorted(objective.trials.values(), key=lambda trial: (trial.loss, repr(trial.settings)))
        if objective.failure and math.isinf(tried[0].loss):
            raise objective.failure
        return tried
