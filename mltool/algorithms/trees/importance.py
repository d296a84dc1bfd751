"""Feature importance by gain: how much of the trees' gain each of the user's columns accounts for."""

import numpy as np

from mltool.core.arrays import Floats
from mltool.encoders.tree import TreeFeature
from mltool.interfaces.dataset import Dataset
from mltool.interfaces.learner import Encoded, ReportTable


def gains_by_column(feature_gains: Floats, data: Encoded[list[TreeFeature]]) -> Floats:
    """The gains of the encoded features, summed over each of the user's columns. A feature of several is shared.

    It runs during a fit, which has no encoder, so each `TreeFeature` carries the `source` of its `OutputFeature`.
    """
    gains = np.zeros(len(data.dataset.columns))
    for feature, gain in zip(data.x, feature_gains.tolist(), strict=True):
        for source in (feature.source, *feature.other_sources):
            gains[source] += gain / (1 + len(feature.other_sources))
    return gains


def importance_table(gains: Floats, trees: int, dataset: Dataset) -> ReportTable:
    """The report table of feature importance: each column's fraction of the total gain."""
    fractions = gains / (gains.sum() or 1)
    rows = [
        {"column": dataset.columns[index].name, "share": float(fractions[index])}
        for index in np.argsort(-fractions, kind="stable")
    ]
    return ReportTable(
        "importance",
        "Feature importance: what the " + (f"{trees:,} trees rely on" if trees > 1 else "tree relies on"),
        rows,
    )
