"""What both support vector machines share: their settings, and the scaling of a regression target."""

from typing import Annotated, NamedTuple, TypeAlias

import numpy as np
from msgspec import Meta

from mltool.core.arrays import Floats
from mltool.interfaces.algorithm import Tune
from mltool.interfaces.dataset import Dataset

MARGIN_SLOPE = 1.0  # Before calibration, a row on the margin has odds of e² to one.

Cost: TypeAlias = Annotated[
    float, Meta(ge=1e-9, le=1e9, description="C, the penalty for a row inside the margin"), Tune(0.01, 100)
]
Epsilon: TypeAlias = Annotated[
    float,
    Meta(
        ge=0,
        le=10,
        description="Epsilon, for regression: errors that cost nothing, in the target's standard deviations",
    ),
]


class SvmProblem(NamedTuple):
    """One two-class or regression problem. Its solution has a signed dual coefficient, a beta, for each row."""

    points: Floats
    targets: Floats  # 1 or -1 for classification.
    lower_bounds: Floats  # The bounds of each row's dual coefficient.
    upper_bounds: Floats
    epsilon: float  # Epsilon; 0 for classification.


def standardised_target(dataset: Dataset) -> tuple[Floats, float, float]:
    """The standardised target, its mean and its standard deviation.

    This makes C and epsilon mean the same in any unit.
    """
    mean = float(np.average(dataset.y, weights=dataset.weights))
    deviation = float(np.average((dataset.y - mean) ** 2, weights=dataset.weights)) ** 0.5 or 1.0
    return (dataset.y - mean) / deviation, mean, deviation
