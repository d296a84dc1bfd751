"""Value iteration: dynamic programming on a known MDP."""

import numpy as np

from mltool.algorithms.reinforcement.agent import ActionValues, Agent
from mltool.algorithms.reinforcement.mdp import Mdp
from mltool.kernels.rewards import sweep
from mltool.runtime.run import Run

MAX_SWEEPS = 300_000
MAX_BACKUPS = 20_000_000_000  # Over all sweeps.


class ValueIteration(Agent, frozen=True):
    """Computes the optimal policy exactly, from the probability of every outcome (Bellman, 1957)."""

    round = "sweep"

    def learn(self, mdp: Mdp, run: Run) -> ActionValues:
        arrays = (mdp.first_choices, mdp.first_outcomes, mdp.successors, mdp.probabilities, mdp.rewards)
        values = np.zeros(len(mdp.actions))
        curve = []
        tolerance = mdp.tolerance / 1000
        # Start from a lower bound: a rise in value crosses many states in one sweep, while a fall crosses only one.
        state_values = mdp.state_values(values + mdp.floor)
        starts = np.flatnonzero(mdp.starts)
        for _ in range(min(MAX_SWEEPS, MAX_BACKUPS // len(mdp.probabilities))):
            change = sweep(*arrays, mdp.discount, state_values, values)
            curve.append(mdp.starts[starts] @ state_values[starts])
            run.advance(0)
            if change <= tolerance or run.is_past_deadline:
                break
        return ActionValues(values, np.array(curve), settled=change <= tolerance)
