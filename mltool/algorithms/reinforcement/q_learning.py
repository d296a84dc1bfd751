from mltool.algorithms.reinforcement.temporal import TemporalDifference


class QLearning(TemporalDifference, frozen=True):
    """Learns the best policy by trial, whatever its own random moves cost (Watkins, 1989)."""

    on_policy = False
