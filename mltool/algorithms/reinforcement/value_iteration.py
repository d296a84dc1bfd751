import numpy as np

from mltool.algorithms.reinforcement.agent import Agent, Learned
from mltool.algorithms.reinforcement.mdp import Mdp
from mltool.kernels.rewards import sweep
from mltool.runtime.run import Run

MOST_SWEEPS = 300_000
MOST_OUTCOMES = 20_000_000_000  # Over all sweeps.


class ValueIteration(Agent, frozen=True):
    """Computes the best policy exactly, from the chances of every outcome (Bellman, 1957)."""

    round = "sweep"

    def learn(self, world: Mdp, run: Run) -> Learned:
        arrays = (world.first_choices, world.first_outcomes, world.successors, world.chances, world.rewards)
        values, curve, enough = np.zeros(len(world.actions)), [], world.tolerance / 1000
        # From below, good news crosses many states in one sweep. From above, bad news crosses one.
        state_values, starts = world.state_values(values + world.floor), np.flatnonzero(world.starts)
        for _ in range(min(MOST_SWEEPS, MOST_OUTCOMES // len(world.chances))):
            change = sweep(*arrays, world.discount, state_values, values)
            curve.append(world.starts[starts] @ state_values[starts])
            run.advance(0)
            if change <= enough or run.is_late:
                break
        return Learned(values, np.array(curve), change <= enough)
