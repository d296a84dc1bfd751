"""Calling HiGHS: its options, and the scaling that its tolerances need."""

import math
import os
import sys
import time
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from mltool.algorithms.search import highs
from mltool.algorithms.search.loop import SearchBudget
from mltool.algorithms.search.programme import Programme, power_of_two
from mltool.core.arrays import Floats
from mltool.core.errors import MltoolError
from mltool.runtime.helper_process import HelperProcess

DEFAULT_SECONDS = 60.0
GRACE_SECONDS = 5.0  # Past its time limit, after which the solver is ended. Not all of its loops watch the clock.
TOLERANCE = 1e-9
MAX_COEFFICIENT_RATIO = 1e12  # Within a row or the costs. Past it, the solver would overlook the smallest.
SAFE_SIZE = 2.0**14  # Rounding error in numbers of about this size is far below the tolerance.
MAX_PRESOLVED_INTEGERS = 2000  # With more, presolve can take all the time, and leave no point to show for it.
# By default HiGHS stops within 0.01% of the optimum, and lets a constraint be broken by 1e-6.
_OPTIONS = {
    "mip_rel_gap": 0.0,
    "mip_abs_gap": 0.0,
    "mip_feasibility_tolerance": TOLERANCE,
    "primal_feasibility_tolerance": TOLERANCE,
    "dual_feasibility_tolerance": TOLERANCE / 10,
    "threads": 1,
}
OPTIMAL, TIME_LIMIT, INFEASIBLE = 0, 1, 2  # SciPy's statuses. It has none for the limit on nodes.


class Answer(NamedTuple):
    """What the solver says, which is yet to be checked."""

    status: int
    point: Floats | None
    bound: float  # No point has a lower cost.
    nodes: int


def is_well_scaled(programme: Programme) -> bool:
    """Whether the solver can see every coefficient beside the others."""
    smallest, largest = programme.coefficient_ranges()
    costs = np.abs(programme.costs * programme.units)
    has_even_costs = costs.max() / MAX_COEFFICIENT_RATIO <= costs[costs > 0].min(initial=np.inf)
    return has_even_costs and bool((largest / MAX_COEFFICIENT_RATIO <= smallest).all())


def _start_process() -> HelperProcess:
    return HelperProcess(["-P", highs.__file__], {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)})


class Solver:
    """HiGHS in a helper process, with one budget for all that it is asked."""

    def __init__(self, budget: SearchBudget) -> None:
        self._deadline = budget.started + (budget.seconds or DEFAULT_SECONDS)
        self._max_nodes = budget.evaluations and min(budget.evaluations, 2**31 - 1)
        self._process = _start_process()

    def close(self) -> None:
        self._process.close()

    def solve(self, programme: Programme, least_seconds: float = 0.0) -> Answer:
        """Solve the programme, a second time if the size of its solution shows that it was badly scaled.

        The solver's tolerances are absolute. In too small an objective it overlooks gains. In too large an objective
        or integer, rounding error passes the tolerance, and it prunes the branch that has the optimum.
        """
        costs = np.abs(programme.costs * programme.units)
        costs = costs[costs > 0] if costs.any() else np.ones(1)
        scale = np.sqrt(costs.min()) * np.sqrt(costs.max())
        first = self._solve_scaled(programme, scale, least_seconds)
        if first.status != OPTIMAL or first.point is None:
            return first
        origin = np.where(programme.is_integer & (np.abs(first.point) > SAFE_SIZE), first.point, 0)
        size = max(np.abs(programme.costs) @ np.abs(first.point - origin), costs.min())
        largest_scale = 1024 * costs.max()  # The costs themselves must stay visible.
        if not origin.any() and min(size / SAFE_SIZE / 8, largest_scale) <= scale <= size:
            return first
        second = self._solve_scaled(programme.shifted(origin), min(size / 256, largest_scale), least_seconds)
        points = [first.point] if second.point is None else [first.point, origin + second.point]
        return second._replace(
            point=min(points, key=programme.costs.dot), bound=second.bound + float(programme.costs @ origin)
        )

    def _solve_scaled(self, programme: Programme, cost_scale: float, least_seconds: float) -> Answer:
        """Solve a scaled copy of the programme. The point comes back within its bounds, and with whole integers."""
        cost_scale = power_of_two(cost_scale)
        units = programme.units
        rows = programme.row_scales
        matrix = sparse.diags_array(1 / rows) @ programme.matrix @ sparse.diags_array(units)
        arguments = {
            "c": programme.costs * units / cost_scale,
            "integrality": programme.is_integer,
            "bounds": (programme.low / units, programme.high / units),
            "constraints": (matrix, -np.inf, programme.limits / rows) if len(rows) else None,
        }
        presolve = bool((programme.is_integer & (programme.low < programme.high)).sum() <= MAX_PRESOLVED_INTEGERS)
        result = self._milp(arguments, presolve, seconds=max(self._deadline - time.monotonic(), least_seconds))
        if result["x"] is None:
            return Answer(result["status"], point=None, bound=-math.inf, nodes=0)
        point = np.where(programme.is_integer, np.rint(result["x"]), result["x"] * units)
        return Answer(
            result["status"],
            point=point.clip(programme.low, programme.high),
            bound=result["mip_dual_bound" if programme.is_integer.any() else "fun"] * cost_scale,
            nodes=max(result["mip_node_count"] or 0, 1),
        )

    def _milp(self, arguments: dict[str, Any], presolve: bool, seconds: float) -> dict[str, Any]:
        """Return the result of SciPy's `milp`, within the limits."""
        options = _OPTIONS | {"presolve": presolve, "time_limit": seconds, "node_limit": self._max_nodes}
        try:
            result = self._process.ask(arguments | {"options": options}, seconds + GRACE_SECONDS)
        except TimeoutError:
            self._process.close()
            self._process = _start_process()
            return {"status": TIME_LIMIT, "x": None}
        if result is None:
            raise MltoolError("the linear solver's process ended without an answer, perhaps for want of memory")
        if isinstance(result, Exception):
            raise result
        return result
