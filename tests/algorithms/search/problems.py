"""Objectives written as NumPy functions, so that searchers are tested without the rest of `evolve`."""

import numpy as np

from mltool.algorithms.registry import REGISTRY, load
from mltool.algorithms.search.loop import SearchBudget, SearchLoop, SearchObjective
from mltool.interfaces.algorithm import Algorithm
from mltool.interfaces.search_space import SearchSpace
from mltool.interfaces.searcher import Population, Searcher
from mltool.runtime.run import Run

SEARCHERS = [name for name in REGISTRY if issubclass(load(name, Algorithm), Searcher)]


def reals(count):
    return SearchSpace(np.zeros(count, np.int64), np.zeros(count, bool))


class Function(SearchObjective):
    default_budget = 10_000

    def __init__(self, space, values, violations=lambda x: np.zeros(len(x))):
        self.space, self._values, self._violations = space, values, violations
        self.asked = []

    def evaluate(self, points, turn):
        points = points[: turn.allowance]
        points.flags.writeable = False  # A searcher must not change what it is told.
        self.asked.append(points)
        decoded = self.space.decode(points)
        return Population(points, self._values(decoded).reshape(len(points), -1), self._violations(decoded)), len(
            points
        )


def search(name, objective, evaluations, seed=0, **settings):
    return SearchLoop(load(name, Searcher)(**settings), objective, SearchBudget(evaluations), Run(seed))


def best_value(name, objective, evaluations, seed=0, **settings):
    return search(name, objective, evaluations, seed, **settings).finish().progress.best.values[0, 0]
