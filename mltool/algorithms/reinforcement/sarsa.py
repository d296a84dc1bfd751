"""SARSA: on-policy temporal-difference control."""

from mltool.algorithms.reinforcement.temporal_difference import TemporalDifference


class Sarsa(TemporalDifference, frozen=True):
    """On-policy TD learning: finds the policy that is best given its own exploration, so it keeps clear of hazards
    (Rummery and Niranjan, 1994)."""

    on_policy = True
