from mltool.algorithms.reinforcement.temporal import TemporalDifference


class Sarsa(TemporalDifference, frozen=True):
    """Learns by trial the policy that is best given its own random moves, so it keeps clear of hazards
    (Rummery and Niranjan, 1994)."""

    on_policy = True
