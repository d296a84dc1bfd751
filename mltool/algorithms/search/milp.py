"""Solving a mixed-integer linear programme with HiGHS, whose answers are checked before they are called optimal."""

import math
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import NamedTuple

import numpy as np

from mltool.algorithms.search.loop import SearchBudget, StopReason
from mltool.algorithms.search.programme import Programme
from mltool.algorithms.search.solver import INFEASIBLE, OPTIMAL, TIME_LIMIT, TOLERANCE, Solver, is_well_scaled
from mltool.core.arrays import Floats

TIDY_DIGITS = 12


class ProgrammeSolution(NamedTuple):
    """The best point found, or the nearest to feasible if `reason` is "infeasible"."""

    point: Floats
    reason: StopReason
    shortfall: float | None  # By how much a point's cost could still be lower, if that is known.
    nodes: int


def solve(
    programme: Programme, is_feasible: Callable[[Floats], bool], budget: SearchBudget
) -> ProgrammeSolution | None:
    """Solve a programme, or return None if the solver has no answer that stands up.

    `is_feasible` checks a point against the constraints as the user wrote them. An evaluation is a node of the
    branch and bound.
    """
    if not is_well_scaled(programme):
        return None
    with closing(Solver(budget)) as solver:
        answer = solver.solve(programme.with_cardinality_cuts())
        if answer.point is None:
            return _nearest_to_feasible(programme, is_feasible, solver) if answer.status == INFEASIBLE else None
        if (point := _feasible_point(programme, answer.point, is_feasible, solver)) is None:
            return None
    shortfall = float(programme.costs @ point - answer.bound)
    size = np.abs(programme.costs) @ (np.abs(point) + programme.units)
    if answer.status == OPTIMAL and shortfall <= TOLERANCE * size:
        return ProgrammeSolution(point, "optimal", 0.0, answer.nodes)
    reasons: dict[int, StopReason] = {OPTIMAL: "stalled", INFEASIBLE: "stalled", TIME_LIMIT: "time-limit"}
    reason = reasons.get(answer.status, "evaluations")
    return ProgrammeSolution(point, reason, max(shortfall, 0) if math.isfinite(shortfall) else None, answer.nodes)


def _nearest_to_feasible(
    programme: Programme, is_feasible: Callable[[Floats], bool], solver: Solver
) -> ProgrammeSolution | None:
    """Return the point of least violation, or None if it disproves that the programme is infeasible."""
    answer = solver.solve(programme.elastic(), least_seconds=1)
    if answer.point is None:
        return None
    point = answer.point[: len(programme.costs)]
    if is_feasible(point) or programme.rows_met(point).all():
        return None
    return ProgrammeSolution(point, "infeasible", None, answer.nodes)


def _feasible_point(
    programme: Programme, point: Floats, is_feasible: Callable[[Floats], bool], solver: Solver
) -> Floats | None:
    """Return a point beside the solver's that is feasible exactly, or failing that, but for rounding error.

    Constraints such as `x + y <= 0.3`, `x >= 0.1` and `y >= 0.2` leave no room for the former.
    """
    tried = []
    for neighbour in _neighbours(programme, point, solver):
        if is_feasible(neighbour):
            return neighbour
        tried.append(neighbour)
    return next((neighbour for neighbour in tried if programme.rows_met(neighbour).all()), None)


def _neighbours(programme: Programme, point: Floats, solver: Solver) -> Iterator[Floats]:
    """Yield the point without the noise in its last digits, as it is, and then further inside the inequalities."""
    rounded = np.array([float(f"{value:.{TIDY_DIGITS}g}") for value in point])
    rounded[np.abs(point) < 10.0**-TIDY_DIGITS * programme.units] = 0
    yield np.where(programme.is_integer, point, rounded).clip(programme.low, programme.high)
    yield point
    for share in [] if programme.is_integer.all() else [0.002, 0.1, 10]:
        if (inside := solver.solve(programme.tightened(point, share), least_seconds=1).point) is not None:
            yield inside
