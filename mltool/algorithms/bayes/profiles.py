"""What sets each class apart, in the user's columns and units."""

from collections.abc import Iterator

import numpy as np

from mltool.algorithms.bayes.class_statistics import ClassStatistics, ratio
from mltool.core.arrays import Floats, Ints
from mltool.encoders.discrete import DiscreteMatrix
from mltool.interfaces.dataset import Dates
from mltool.interfaces.learner import ReportTable
from mltool.interfaces.output_features import OutputFeature

MAX_REPORTED_ROWS = 1000


def _leading(strengths: Floats) -> Iterator[tuple[int, int]]:
    """Pairs of a class and a column with a strength above zero: every class's best, then every class's second."""
    ranked = np.argsort(-strengths, axis=1, kind="stable")[:, : max(1, MAX_REPORTED_ROWS // len(strengths))]
    return (
        (label, item) for items in ranked.T.tolist() for label, item in enumerate(items) if strengths[label, item] > 0
    )


def number_profiles(statistics: ClassStatistics, x: DiscreteMatrix, labels: list[str]) -> ReportTable:
    """The report table of each class's mean and standard deviation, in the numbers that set it apart."""
    columns = list(x.numbers.values())
    moments = statistics.numbers
    whole = statistics.numbers.pooled()
    separation = ratio(moments.counts * (moments.means - whole.means) ** 2, whole.squares)
    if len(labels) == 2:  # Side by side, for comparison.
        separation[:] = separation.sum(axis=0)
    # An average date means little, and dates have their bins in `class_profiles`.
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


def class_profiles(statistics: ClassStatistics, x: DiscreteMatrix, labels: list[str]) -> ReportTable:
    """The report table of the categories and words that set each class apart.

    Frequencies are among the rows in which the column is not missing.
    """
    non_missing_counts = np.zeros(statistics.tokens.shape) + statistics.rows[:, None]
    non_missing_counts[:, : x.offsets[-1]] = x.non_missing_counts(statistics.tokens)
    inside = ratio(statistics.tokens, non_missing_counts)
    outside = ratio(
        statistics.tokens.sum(axis=0) - statistics.tokens, non_missing_counts.sum(axis=0) - non_missing_counts
    )
    leading = list(_leading(inside * np.log((inside + 0.01) / (outside + 0.01))))
    features = x.encoder.output_features(x.dataset)
    rows = [
        {
            "class": labels[label],
            "trait": _token_label(token, x.offsets, features),
            "share": float(inside[label, token]),
            "share_in_others": float(outside[label, token]),
        }
        for label, token in leading
    ]
    return ReportTable("class_profiles", "Categories and words that set each class apart", rows, 12)


def _token_label(token: int, offsets: Ints, features: list[OutputFeature]) -> str:
    """The label of a variable's category or, past the variables' tokens, the name of a word."""
    index = int(offsets.searchsorted(token, "right")) - 1
    position = token - int(offsets[index])
    is_word = index == len(offsets) - 1
    return features[index + position].name if is_word else features[index].categories[position]
