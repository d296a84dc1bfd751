"""Features that are the target in disguise."""

import numpy as np

from mltool.core import spool
from mltool.core.arrays import Array, Floats, Ints, blocks, scattered, spread_sample
from mltool.core.dataset import Categories, Dataset, Numbers
from mltool.core.run import Run

SAMPLE_ROWS = 2000
COLUMNS_AT_ONCE = 64
MIN_ROWS = 30
MOST_TERMS = 4
MOST_CANDIDATES = 40
EXACT = 1e-4  # The share of the target's variance that rounding might leave.


def leaking_columns(dataset: Dataset, run: Run) -> list[str]:
    """Sorted by such a column, neighbouring rows all but always have the same target, or the next value."""
    if len(dataset) < MIN_ROWS:
        return []
    rows = np.arange(len(dataset))[spread_sample(len(dataset), SAMPLE_ROWS)]
    # Scrambled, so that a file sorted by its target does not put equal targets side by side in every tie.
    rows = rows[np.argsort(scattered(rows))]
    y = dataset.y[rows] if dataset.classes else np.searchsorted(np.sort(dataset.y[rows]), dataset.y[rows])

    def disorders(orders: Ints) -> Array:
        steps = np.diff(y[orders])
        if dataset.classes:
            return np.asarray(np.count_nonzero(steps, axis=1) - (dataset.classes - 1))
        return np.asarray(np.abs(steps).sum(axis=1) - 2 * y.max())

    [by_chance] = disorders(np.arange(len(y))[None])
    keys: dict[str, Array] = {one.name: one.codes for one in dataset.columns if isinstance(one, Categories)}
    # Not dates, since a trend is no leak.
    keys |= {one.name: one.values for one in dataset.columns if type(one) is Numbers}
    if not keys or (dataset.classes and by_chance < 10):
        return []
    columns = list(keys.values())

    def of_group(group: slice) -> Array:
        return disorders(np.argsort([spool.taken(values, rows) for values in columns[group]]))

    found = np.concatenate(list(run.map(of_group, blocks(len(columns), COLUMNS_AT_ONCE))))
    return [name for name, disorder in zip(keys, found, strict=True) if disorder < 0.005 * by_chance]


def columns_that_add_up(dataset: Dataset) -> list[str]:
    """A few numeric columns of which the target is a weighted sum or a product, all but exactly."""
    sample = dataset.take(spread_sample(len(dataset), SAMPLE_ROWS))
    numbers = {one.name: one.values for one in sample.columns if type(one) is Numbers}
    if dataset.classes or len(sample) < MIN_ROWS:
        return []
    positive = sample.y > 0
    logs = {name: np.log(np.where(values > 0, values, np.nan)[positive]) for name, values in numbers.items()}
    return _terms(numbers, sample.y) or _terms(logs, np.log(sample.y[positive]))


def _terms(columns: dict[str, Floats], y: Floats) -> list[str]:
    """Forward selection, on the rows that the chosen columns fill, and then without those that proved idle."""

    def unexplained(names: list[str]) -> float:
        x = np.column_stack([y, *(columns[name] for name in names)])
        x = x[~np.isnan(x).any(axis=1)]
        if len(x) < max(MIN_ROWS, len(y) / 2) or not (spreads := x.std(axis=0)).all():
            return np.inf
        x = (x - x.mean(axis=0)) / spreads
        gram = x.T @ x / len(x)
        return float(1 - gram[0, 1:] @ np.linalg.lstsq(gram[1:, 1:], gram[0, 1:])[0])

    candidates, chosen = sorted(columns, key=lambda name: unexplained([name]))[:MOST_CANDIDATES], list[str]()
    while (left := unexplained(chosen)) > EXACT:
        losses = {name: unexplained([*chosen, name]) for name in candidates if name not in chosen}
        if not losses or len(chosen) > MOST_TERMS or min(losses.values()) >= 0.98 * left:
            return []
        chosen.append(min(losses, key=losses.__getitem__))
    for name in chosen:
        if unexplained(others := [other for other in chosen if other != name]) <= EXACT:
            chosen = others
    return chosen if len(chosen) <= MOST_TERMS else []
