"""Features that are the target in disguise."""

import numpy as np

from mltool.core.arrays import Array, scattered, spread_sample
from mltool.core.dataset import Categories, Dataset, Numbers

SAMPLE_ROWS = 2000
MIN_ROWS = 30


def leaking_columns(dataset: Dataset) -> list[str]:
    """Sorted by such a column, neighbouring rows all but always have the same target, or the next value."""
    if len(dataset) < MIN_ROWS:
        return []
    rows = np.arange(len(dataset))[spread_sample(len(dataset), SAMPLE_ROWS)]
    # Scrambled, so that a file sorted by its target does not put equal targets side by side in every tie.
    sample = dataset.take(rows[np.argsort(scattered(rows))])
    y = sample.y if dataset.classes else np.searchsorted(np.sort(sample.y), sample.y)

    def disorder(order: Array) -> float:
        steps = np.diff(y[order])
        if dataset.classes:
            return float(np.count_nonzero(steps) - (dataset.classes - 1))
        return float(np.abs(steps).sum() - 2 * y.max())

    by_chance = disorder(np.arange(len(y)))
    keyed: list[tuple[str, Array]] = [
        (column.name, column.codes) for column in sample.columns if isinstance(column, Categories)
    ]
    keyed += [
        (column.name, column.values) for column in sample.columns if type(column) is Numbers
    ]  # A trend is no leak.
    if dataset.classes and by_chance < 10:
        return []
    return [name for name, keys in keyed if disorder(np.argsort(keys)) < 0.005 * by_chance]
