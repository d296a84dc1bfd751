"""Q-learning: off-policy temporal-difference control."""

from mltool.algorithms.reinforcement.temporal_difference import TemporalDifference


class QLearning(TemporalDifference, frozen=True):
    """Off-policy TD learning: finds the best policy by trial, whatever its exploration costs (Watkins, 1989)."""

    on_policy = False
