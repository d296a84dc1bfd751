"""Refusing a hopeless run before it starts, from the table's shape, so that every machine gives the same answer."""

import math

from mltool.algorithms.registry import OUT_OF_CORE, name_of
from mltool.core.errors import DataError, counted
from mltool.core.option_names import option
from mltool.interfaces.algorithm import Algorithm
from mltool.runtime.run import Run


def out_of_core_obstacle(name: str) -> str | None:
    """What to tell someone whose table has outgrown memory, unless this algorithm can go on."""
    if name in OUT_OF_CORE:
        return None
    return (
        f"{name} needs all of it in memory. Raise {option('memory')}, "
        f"or use one that trains in batches: {', '.join(OUT_OF_CORE)}."
    )


def refuse_if_hopeless(algorithm: Algorithm, seconds: float, shape: str, instead: str, run: Run) -> None:
    """`seconds` is an estimate for one core, `shape` its cause ("2,000,000 rows"), `instead` a better algorithm."""
    if run.fits > 1:
        seconds, shape = run.fits * seconds, f"{shape}, for {run.fits:,} fits"
    if seconds <= run.hopeless_seconds or seconds <= run.seconds_left < math.inf:
        return
    time = counted(math.ceil(seconds / 60), "minute") if seconds < 7200 else f"{seconds / 3600:,.0f} hours"
    raise DataError(
        f"{name_of(algorithm)} would take about {time} of processor time on {shape}. "
        f"Use -a {instead}, or allow that long with --time-limit."
    )
