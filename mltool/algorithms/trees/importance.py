"""How much of the trees' gain each of the user's columns accounts for."""

import numpy as np

from mltool.core.arrays import Floats
from mltool.encoders.tree import TreeFeature
from mltool.interfaces.dataset import Dataset
from mltool.interfaces.learner import Encoded, ReportTable


def by_column(feature_gains: Floats, data: Encoded[list[TreeFeature]]) -> Floats:
    return np.bincount([feature.source for feature in data.x], feature_gains, len(data.dataset.columns)).astype(float)


def importance(gains: Floats, trees: int, dataset: Dataset) -> ReportTable:
    shares = gains / (gains.sum() or 1)
    rows = [
        {"column": dataset.columns[index].name, "share": float(shares[index])}
        for index in np.argsort(-shares, kind="stable")
    ]
    return ReportTable(
        "importance", f"What the {trees:,} trees rely on" if trees > 1 else "What the tree relies on", rows
    )
