"""What both support vector machines share."""

from typing import Annotated, NamedTuple, TypeAlias

import numpy as np
from msgspec import Meta

from mltool.core.arrays import Floats
from mltool.interfaces.algorithm import Tune
from mltool.interfaces.dataset import Dataset

MARGIN_SLOPE = 1.0  # Before calibration, a row on the margin has odds of e² to one.

Cost: TypeAlias = Annotated[
    float, Meta(ge=1e-9, le=1e9, description="C, the price of a row inside the margin"), Tune(0.01, 100)
]
Tube: TypeAlias = Annotated[
    float,
    Meta(ge=0, le=10, description="For regression: errors that cost nothing, in the target's standard deviations"),
]


class Problem(NamedTuple):
    points: Floats
    targets: Floats
    lows: Floats
    highs: Floats
    tube: float


def standardised_target(dataset: Dataset) -> tuple[Floats, float, float]:
    """With its mean and spread. This makes the cost and the tube mean the same in any unit."""
    centre = float(np.average(dataset.y, weights=dataset.weights))
    spread = float(np.average((dataset.y - centre) ** 2, weights=dataset.weights)) ** 0.5 or 1.0
    return (dataset.y - centre) / spread, centre, spread
