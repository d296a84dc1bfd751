"""`--choose`: the best subset of a table's rows. Sums and other reductions cover the chosen rows."""

from typing import Any

import numpy as np

from mltool.algorithms.search.knapsack import Knapsack
from mltool.core.arrays import Array, Floats, Mask
from mltool.core.errors import UsageError, quoted
from mltool.core.expressions import OperandType
from mltool.core.vector_expressions import CONSTANTS, Scope
from mltool.interfaces.search_space import SearchSpace
from mltool.jobs.evolve.goals import Goals, lookup_among
from mltool.jobs.evolve.items import Items, digest
from mltool.jobs.evolve.problem import Columns, Problem, Solution
from mltool.jobs.evolve.variables import MAX_GENES
from mltool.runtime.run import Run
from mltool.tables.table import Table


class ChoiceProblem(Problem):
    kind = "choose"

    def __init__(self, table: Table, identifier: str | None, goals: Goals, run: Run) -> None:
        table.columns(name for name in goals.names if name not in CONSTANTS)
        self._items, self.goals = Items(table, MAX_GENES, run), goals
        count, read = self._items.count, dict[tuple[str, OperandType], Array]()
        self._lookup = lookup_among(
            table.names, lambda name, form: read.setdefault((name, form), self._items.values(name, form))[None]
        )
        self._check_goals(self._scope_of(np.ones((1, count), bool)))
        goals.check_texts({name: sorted(set(read[name, form])) for name, form in read if form == "text"}, run)
        self._labels = self._items.labels(identifier, [name for name, form in read if form != "text"])
        self.identity = [count, *map(digest, read.values())]
        self.default_budget = min(100_000, 100_000_000 // count)
        is_knapsack = len(goals.aims) == 1 and all(part.is_additive for part in (*goals.objectives, *goals.constraints))
        self._knapsack = Knapsack.fit(count, self._measure) if is_knapsack else None
        self.space = SearchSpace.of_bits(len(self._knapsack.open_items) if self._knapsack else count)

    def _check_goals(self, scope: Scope) -> None:
        for part in (*self.goals.objectives, *self.goals.constraints):
            if part.values(scope).shape[1] > 1:
                raise UsageError(f"{quoted(part.text)} has a value for each row. Use sum, mean, min, max or all.")

    def _scope_of(self, chosen: Mask) -> Scope:
        return Scope(self._lookup, len(chosen), chosen)

    def _measure(self, chosen: Mask) -> Floats:
        scope = self._scope_of(chosen)
        return np.hstack([self.goals.costs(scope), *(part.margins(scope) for part in self.goals.constraints)])

    def _chosen(self, points: Floats) -> Mask:
        return self._knapsack.chosen(points >= 0.5) if self._knapsack else points >= 0.5

    def scope(self, points: Floats) -> Scope:
        return self._scope_of(self._chosen(points))

    def initial_population(self, points: Floats) -> Floats:
        return self.space.encode(self._knapsack.initial_population(points)) if self._knapsack else points

    def improve(self, points: Floats, best: Floats | None) -> Floats:
        return self.space.encode(self._knapsack.repaired(points >= 0.5)) if self._knapsack else points

    def details(self, point: Floats) -> dict[str, Any]:
        rows = np.flatnonzero(self._chosen(point[None])).tolist()
        return {"chosen": [self._labels[row] for row in rows], "rows": [row + 1 for row in rows]}

    def table(self, solution: Solution) -> Columns:
        return self._items.rows(solution.rows or [])
