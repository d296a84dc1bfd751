"""Solving a linear problem exactly: from its formulas to a programme, and from the solver's answer to a result."""

import math
import time
from collections.abc import Callable

import numpy as np
from msgspec.structs import replace
from scipy import sparse

from mltool.algorithms.search import milp
from mltool.algorithms.search.loop import SearchBudget
from mltool.algorithms.search.programme import Programme
from mltool.core.arrays import Floats, Ints, blocks
from mltool.core.vector_expressions import Scope
from mltool.jobs.evolve.goals import total_violation
from mltool.jobs.evolve.problem import LinearVariables, Problem, Solution
from mltool.jobs.evolve.result import MILP, EvolveResult, SearchHistory

MAX_COEFFICIENTS = 20_000_000
BLOCK_CELLS = 250_000
# A coefficient is read with its variable at this value, beside which the constants vanish and cost it no digits.
PROBE = 2.0**600
LEAST_CHANGE = 2.0**200  # Any less is what is left of the constants, where a variable cancels out.


def solve_linear(
    problem: Problem, variables: LinearVariables, budget: SearchBudget
) -> tuple[EvolveResult, SearchHistory] | None:
    """Solve a linear problem, or return None if the solver has no answer that stands up."""
    goals = problem.goals

    def violation(point: Floats) -> Floats:
        return total_violation(goals.constraints, variables.scope(point[None]))

    if not (stated := _programme_of(variables, time.monotonic() + (budget.seconds or math.inf))):
        return None
    programme, row_constraints = stated
    if not (found := milp.solve(programme, lambda point: not violation(point)[0], budget)):
        return None
    scope = variables.scope(found.point[None])
    sign = float(goals.signs[0])
    value = float(goals.costs(scope)[0, 0]) * sign + 0.0
    broken = set(row_constraints[~programme.rows_met(found.point)].tolist())
    checks = [replace(check, met=check.met or index not in broken) for index, check in enumerate(goals.checks(scope))]
    is_feasible = all(check.met for check in checks)
    bound = None if found.shortfall is None else value - sign * found.shortfall
    result = EvolveResult(
        problem=problem.kind,
        algorithm=MILP,
        settings={},
        objectives=goals.objective_texts,
        best=Solution(value, [value], feasible=is_feasible, constraints=checks, **variables.details(found.point)),
        front=[],
        stopped=found.reason,
        evaluations=found.nodes,
        failed=0,
        generations=1,
        restarts=0,
        bound=bound,
        gap=None if bound is None else abs(value - bound) / (max(abs(value), abs(bound)) or 1),
    )
    history = SearchHistory(
        evaluations=np.array([found.nodes], float),
        violations=np.zeros(1) if is_feasible else violation(found.point),
        front_sizes=np.ones(1),
        best=np.array([[value]]),
    )
    return result, history


def _programme_of(variables: LinearVariables, deadline: float) -> tuple[Programme, Ints] | None:
    """Return the goals as a programme, and the constraint that each row is from. None if they cannot be read."""
    goals = variables.goals
    if not (read := _coefficients(goals.standard_form, variables, deadline)):
        return None
    coefficients, constants = read
    columns = goals.constraint_columns(variables.scope(variables.low[None]))
    # An equality comes a second time, with the opposite sign.
    rows = np.append(np.arange(len(columns.constraint)), np.flatnonzero(columns.is_equality))
    signs = np.where(np.arange(len(rows)) < len(columns.constraint), 1.0, -1.0)
    programme = Programme(
        costs=coefficients[:1].toarray()[0],
        low=variables.low,
        high=variables.high,
        is_integer=variables.is_integer,
        matrix=coefficients[1 + rows].multiply(signs[:, None]).tocsr(),
        limits=-signs * constants[1 + rows],
        is_equality=columns.is_equality[rows],
    )
    return programme.with_tolerances(columns.is_strict[rows]), columns.constraint[rows]


def _coefficients(
    formulas: Callable[[Scope], Floats], variables: LinearVariables, deadline: float
) -> tuple[sparse.csr_array, Floats] | None:
    """Return a row of coefficients and a constant for each linear formula. None if undefined, too many or too slow."""
    width = len(variables.low)
    [constants] = formulas(variables.scope(np.zeros((1, width))))
    if not np.isfinite(constants).all():
        return None
    parts = []
    count = 0
    for block in blocks(width, max(1, BLOCK_CELLS // max(width, len(constants)))):
        probes = np.zeros((block.stop - block.start, width))
        np.fill_diagonal(probes[:, block], PROBE)
        changes = formulas(variables.scope(probes)) - constants
        changes[np.abs(changes) < LEAST_CHANGE] = 0
        parts.append(sparse.csr_array(changes) / PROBE)
        count += parts[-1].nnz
        if count > MAX_COEFFICIENTS or not np.isfinite(parts[-1].data).all() or time.monotonic() > deadline:
            return None
    return sparse.vstack(parts).T.tocsr(), constants
