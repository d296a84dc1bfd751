"""The `choose` option: subset selection among a table's rows. Sums and other reductions cover the chosen rows."""

from typing import Any

import numpy as np

from mltool.algorithms.search.knapsack import Knapsack
from mltool.core.arrays import Array, Floats, Mask
from mltool.core.errors import UsageError, quoted
from mltool.core.expressions import OperandType
from mltool.core.summed_constraints import SummedConstraint
from mltool.core.vector_expressions import CONSTANTS, Scope
from mltool.interfaces.search_space import SearchSpace
from mltool.jobs.evolve.goals import Goals, name_lookup
from mltool.jobs.evolve.items import ItemTable, digest
from mltool.jobs.evolve.problem import LinearVariables, OutputColumns, Problem, Solution
from mltool.jobs.evolve.variables import MAX_GENES
from mltool.runtime.run import Run
from mltool.tables.table import Table


class SubsetProblem(Problem):
    """A problem with a bit for each row. If it is linear, it is a knapsack problem, and some rows are fixed."""

    kind = "choose"

    def __init__(self, table: Table, identifier: str | None, goals: Goals, run: Run) -> None:
        table.columns(name for name in goals.names if name not in CONSTANTS)  # Refuses an unknown column early.
        self._items = ItemTable(table, MAX_GENES, run)
        self.goals = goals
        count = self._items.count
        columns_read: dict[tuple[str, OperandType], Array] = {}

        def read_column(name: str, operand_type: OperandType) -> Array:
            return columns_read.setdefault((name, operand_type), self._items.values(name, operand_type))[None]

        self._lookup = name_lookup(table.names, read_column)
        # Evaluating the goals once also reads every column that they use.
        self._check_goals(self._scope_of(np.ones((1, count), bool)))
        texts = {name: sorted(set(values)) for (name, kind), values in columns_read.items() if kind == "text"}
        goals.check_texts(texts, run)
        self._labels = self._items.labels(identifier, used=[name for name, kind in columns_read if kind != "text"])
        self.identity = [count, *map(digest, columns_read.values())]
        self.default_budget = min(100_000, 100_000_000 // count)
        self._whole_knapsack = self._knapsack_of(goals)
        self._search_core()

    def _search_core(self, size: int | None = None) -> None:
        self._knapsack = self._whole_knapsack.core(size) if self._whole_knapsack else None
        self.space = SearchSpace.of_bits(len(self._knapsack.open_items) if self._knapsack else self._items.count)

    def resume_with(self, width: int) -> None:
        self._search_core(width)

    def linear_variables(self) -> LinearVariables | None:
        texts = [constraint.text for constraint in self.goals.constraints]
        goals = Goals(self.goals.objective_texts, texts, SummedConstraint)
        if not all(constraint.compares_only_numbers for constraint in goals.constraints):
            return None
        if not (whole := self._whole_knapsack or self._knapsack_of(goals)):
            return None
        core = whole.core()
        # The two differ only in the open items.
        extremes = core.chosen(np.repeat([[False], [True]], len(core.open_items), axis=1)) * 1.0
        return LinearVariables(
            goals=goals,
            low=extremes.min(axis=0),
            high=extremes.max(axis=0),
            is_integer=np.ones(self._items.count, bool),
            scope=self._scope_of,
            details=self._details_of,
        )

    def _check_goals(self, scope: Scope) -> None:
        """Refuse a formula that does not reduce the rows to one value."""
        for formula in self.goals.formulas:
            if formula.values(scope).shape[1] > 1:
                raise UsageError(f"{quoted(formula.text)} has a value for each row. Use sum, mean, min, max or all.")

    def _scope_of(self, chosen: Array) -> Scope:
        return Scope(self._lookup, len(chosen), chosen)

    def _knapsack_of(self, goals: Goals) -> Knapsack | None:
        """Return the goals as a knapsack, if they are sums over the rows."""

        def costs_and_margins(chosen: Mask) -> Floats:
            scope = self._scope_of(chosen)
            return np.hstack([goals.costs(scope), *(formula.margins(scope) for formula in goals.constraints)])

        is_knapsack = len(goals.objectives) == 1 and all(formula.is_additive for formula in goals.formulas)
        return Knapsack.fit(self._items.count, costs_and_margins) if is_knapsack else None

    def _chosen(self, points: Floats) -> Mask:
        """Decode points into masks of the chosen rows."""
        return self._knapsack.chosen(points >= 0.5) if self._knapsack else points >= 0.5

    def scope(self, points: Floats) -> Scope:
        return self._scope_of(self._chosen(points))

    def initial_population(self, points: Floats) -> Floats:
        return self.space.encode(self._knapsack.initial_population(points)) if self._knapsack else points

    def improve(self, points: Floats, best: Floats | None) -> Floats:
        return self.space.encode(self._knapsack.repaired(points >= 0.5)) if self._knapsack else points

    def details(self, point: Floats) -> dict[str, Any]:
        return self._details_of(self._chosen(point[None]))

    def _details_of(self, chosen: Array) -> dict[str, Any]:
        rows = np.flatnonzero(chosen).tolist()
        return {"chosen": [self._labels[row] for row in rows], "rows": [row + 1 for row in rows]}

    def table(self, solution: Solution) -> OutputColumns:
        return self._items.rows(solution.rows or [])
