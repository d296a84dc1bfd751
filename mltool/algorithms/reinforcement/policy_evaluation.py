"""Policy evaluation: what a policy earns, worked out from the MDP itself and not from an agent's estimates."""

import heapq
import math
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from mltool.algorithms.reinforcement.mdp import Mdp
from mltool.algorithms.reinforcement.value_iteration import ValueIteration
from mltool.core.arrays import Floats, Ints
from mltool.runtime.run import Run


class PolicyEvaluation(NamedTuple):
    """What a policy earns, and where it leads."""

    expected_return: float | None  # None if an episode may cost without end.
    path: list[int]  # The likeliest states from the likeliest start to a terminal one; empty if there is no way.


def expected_return(mdp: Mdp, policy: Floats, run: Run) -> float | None:
    """The expected return from the start, given each choice's probability in its state. None if it diverges."""
    learned = ValueIteration().learn(mdp.under_policy(policy), replace(run, deadline=math.inf))
    return float(learned.curve[-1]) if learned.settled else None


def evaluate_policy(mdp: Mdp, choices: Ints, run: Run) -> PolicyEvaluation:
    """Evaluate the deterministic policy that makes these choices, one for each state."""
    policy = np.zeros(len(mdp.actions))
    policy[choices[choices >= 0]] = 1
    predecessors = _likeliest_paths(mdp.under_policy(policy), int(mdp.starts.argmax()))
    path = [state for state in predecessors if choices[state] < 0][:1]
    while path and predecessors[path[-1]] >= 0:
        path.append(predecessors[path[-1]])
    if mdp.discount == 1:  # A loop then has no value, which matters only if the start can lead into it.
        policy *= np.isin(mdp.choice_states, list(predecessors))
    return PolicyEvaluation(expected_return(mdp, policy, run) if path or mdp.discount < 1 else None, path[::-1])


def _likeliest_paths(mdp: Mdp, start: int) -> dict[int, int]:
    """The predecessor of each reachable state, the likeliest first: Dijkstra's search on negative log probabilities."""
    firsts = mdp.first_outcomes[mdp.first_choices].tolist()
    costs = -np.log(mdp.probabilities)
    predecessors: dict[int, int] = {}
    frontier = [(0.0, start, -1)]
    while frontier:
        cost, state, before = heapq.heappop(frontier)
        if state not in predecessors:
            predecessors[state] = before
            outcomes = slice(firsts[state], firsts[state + 1])
            for successor, step_cost in zip(mdp.successors[outcomes].tolist(), costs[outcomes].tolist(), strict=True):
                if successor not in predecessors:
                    heapq.heappush(frontier, (cost + step_cost, successor, state))
    return predecessors
