"""What sets each class apart, in the user's columns and units."""

from collections.abc import Iterator

import numpy as np

from mltool.algorithms.bayes.tally import Tally, ratio
from mltool.core.arrays import Floats
from mltool.encoders.discrete import DiscreteMatrix
from mltool.interfaces.dataset import Dates
from mltool.interfaces.learner import ReportTable

MOST_DESCRIBED = 1000


def _leading(strengths: Floats) -> Iterator[tuple[int, int]]:
    """Pairs of a class and a column with a strength above zero: every class's best, then every class's second."""
    ranked = np.argsort(-strengths, axis=1, kind="stable")[:, : max(1, MOST_DESCRIBED // len(strengths))]
    return (
        (label, item) for items in ranked.T.tolist() for label, item in enumerate(items) if strengths[label, item] > 0
    )


def number_profiles(tally: Tally, x: DiscreteMatrix, labels: list[str]) -> ReportTable:
    columns, moments, whole = list(x.numbers.values()), tally.numbers, tally.numbers.pooled()
    separation = ratio(moments.counts * (moments.means - whole.means) ** 2, whole.squares)
    if len(labels) == 2:  # Side by side, for comparison.
        separation[:] = separation.sum(axis=0)
    # An average date means little, and dates have their ranges among the traits.
    separation *= (moments.counts > 0) & np.array([not isinstance(column, Dates) for column in columns], bool)
    rows = [
        {
            "class": labels[label],
            "column": columns[number].name,
            "mean": float(moments.means[label, number]),
            "deviation": float(np.sqrt(moments.squares[label, number] / moments.counts[label, number])),
            "mean_of_all": float(whole.means[number]),
        }
        for label, number in _leading(separation)
    ]
    return ReportTable("number_profiles", "Numbers in each class", rows, 12)


def class_profiles(tally: Tally, x: DiscreteMatrix, labels: list[str]) -> ReportTable:
    """Shares are of the rows in which the column is known."""
    known = np.zeros(tally.tokens.shape) + tally.rows[:, None]
    known[:, : x.offsets[-1]] = x.known(tally.tokens)
    inside = ratio(tally.tokens, known)
    outside = ratio(tally.tokens.sum(axis=0) - tally.tokens, known.sum(axis=0) - known)
    leading = list(_leading(inside * np.log((inside + 0.01) / (outside + 0.01))))
    traits = x.traits([token for _, token in leading])
    rows = [
        {
            "class": labels[label],
            "trait": traits[token],
            "share": float(inside[label, token]),
            "share_in_others": float(outside[label, token]),
        }
        for label, token in leading
    ]
    return ReportTable("class_profiles", "What marks each class", rows, 12)
