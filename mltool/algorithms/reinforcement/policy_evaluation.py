"""What comes of following a policy, worked out from the world itself and not from an agent's beliefs."""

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
    expected_return: float | None  # None if an episode may cost without end.
    path: list[int]  # The likeliest states from the likeliest start to an end; empty if there is no way.


def expected_return(world: Mdp, shares: Floats, run: Run) -> float | None:
    """From the start, if each state's choices are made in these shares."""
    learned = ValueIteration().learn(world.following(shares), replace(run, deadline=math.inf))
    return float(learned.curve[-1]) if learned.settled else None


def evaluate_policy(world: Mdp, choices: Ints, run: Run) -> PolicyEvaluation:
    shares = np.zeros(len(world.actions))
    shares[choices[choices >= 0]] = 1
    came_from = _likeliest_ways(world.following(shares), int(world.starts.argmax()))
    path = [state for state in came_from if choices[state] < 0][:1]
    while path and came_from[path[-1]] >= 0:
        path.append(came_from[path[-1]])
    if world.discount == 1:  # A loop then has no value, which matters only if the start can lead into it.
        shares *= np.isin(world.owners, list(came_from))
    return PolicyEvaluation(expected_return(world, shares, run) if path or world.discount < 1 else None, path[::-1])


def _likeliest_ways(world: Mdp, start: int) -> dict[int, int]:
    """The state before each one that can be reached, the likeliest first: Dijkstra's search on surprise."""
    firsts, surprises = world.first_outcomes[world.first_choices].tolist(), -np.log(world.chances)
    came_from: dict[int, int] = {}
    frontier = [(0.0, start, -1)]
    while frontier:
        surprise, state, before = heapq.heappop(frontier)
        if state not in came_from:
            came_from[state] = before
            outcomes = slice(firsts[state], firsts[state + 1])
            for successor, more in zip(world.successors[outcomes].tolist(), surprises[outcomes].tolist(), strict=True):
                if successor not in came_from:
                    heapq.heappush(frontier, (surprise + more, successor, state))
    return came_from
