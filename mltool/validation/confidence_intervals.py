"""How far a metric could move on another sample of the same size: the percentile bootstrap."""

import numpy as np

from mltool.core.arrays import Floats, Ints, blocks
from mltool.kernels.tallies import count_draws
from mltool.runtime.run import ROW_BYTES, Run
from mltool.validation.metrics import Measure
from mltool.validation.parts import at_random

MOST_SAMPLES = 1000
FEWEST_SAMPLES = 39  # The least for which the lowest and the highest make a 95% interval.
ROW_BUDGET = 4_000_000  # Large tables get fewer samples; their intervals are narrow anyway.
CELLS_PER_TASK = 250_000


def bootstrap(
    measure: Measure, rows: int, run: Run, groups: Ints | None = None, most: int = MOST_SAMPLES
) -> dict[str, tuple[float, float]]:
    """95% intervals. Rows of one group are drawn together, since they are not independent."""
    samples = min(max(ROW_BUDGET // rows, FEWEST_SAMPLES), most)
    owners = None if groups is None else np.unique(groups, return_inverse=True)[1]
    units = rows if owners is None else int(owners.max()) + 1

    def resample(block: slice) -> dict[str, Floats]:
        draws = run.child(block.start).random().integers(units, size=(block.stop - block.start, units))
        weights = np.zeros(draws.shape)
        count_draws(draws, weights)
        del draws
        return measure(weights if owners is None else weights.take(owners, axis=1))

    results = list(run.for_bytes(ROW_BYTES * rows).map(resample, blocks(samples, max(1, CELLS_PER_TASK // rows))))
    return {name: _middle_95(np.concatenate([result[name] for result in results])) for name in results[0]}


def _middle_95(values: Floats) -> tuple[float, float]:
    defined = np.sort(values[np.isfinite(values)])
    if not len(defined):
        return np.nan, np.nan
    outside = int(0.025 * len(defined))
    return float(defined[outside]), float(defined[-1 - outside])


def jackknife_weights(units: Ints, parts: int, run: Run) -> Floats:
    """Weightings that each leave out one part of the units. They cost far less than a bootstrap."""
    part = at_random(len(units), [1] * parts, run.random(), groups=units)
    return (part != np.unique(part)[:, None]).astype(np.float64)


def jackknife_margin(values: Floats) -> float:
    """Half the width of a 95% interval, from a statistic under each of those weightings."""
    freedom = len(values) - 1
    if freedom < 1:
        return np.nan
    student = 1.96 + 2.37 / freedom + 2.82 / freedom**2 + 5.55 / freedom**4  # Its 97.5% point, within 2%.
    return float(student * np.sqrt(freedom * values.var()))
