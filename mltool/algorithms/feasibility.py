"""Checks that stop a fit before it starts, if it would take too long or too much memory.

Time is estimated from the table's shape alone, so that every machine gives the same answer.
"""

import math

from mltool.algorithms.registry import OUT_OF_CORE, name_of
from mltool.core.errors import DataError, counted
from mltool.core.option_names import option
from mltool.interfaces.algorithm import Algorithm
from mltool.runtime.run import Run


def out_of_core_obstacle(name: str) -> str | None:
    """Return the advice for a table that has outgrown memory, or None if this algorithm trains out-of-core."""
    if name in OUT_OF_CORE:
        return None
    return (
        f"{name} needs all of it in memory. Raise {option('memory')}, "
        f"or use one that trains in batches: {', '.join(OUT_OF_CORE)}."
    )


def refuse_if_too_slow(algorithm: Algorithm, seconds: float, shape: str, instead: str, run: Run) -> None:
    """Raise a `DataError` if the fit would take too long, unless the `time_limit` option allows for it.

    `seconds` is an estimate for one core, `shape` its cause ("2,000,000 rows"), and `instead` a quicker algorithm.
    """
    if run.fits > 1:
        seconds = run.fits * seconds
        shape = f"{shape}, for {run.fits:,} fits"
    if seconds <= run.max_fit_seconds or seconds <= run.seconds_left < math.inf:
        return
    time = counted(math.ceil(seconds / 60), "minute") if seconds < 7200 else f"{seconds / 3600:,.0f} hours"
    raise DataError(
        f"{name_of(algorithm)} would take about {time} of processor time on {shape}. "
        f"Use {option('algorithm', instead)}, or allow that long with {option('time_limit')}."
    )
