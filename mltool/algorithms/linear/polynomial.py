from collections.abc import Mapping
from typing import Annotated

import numpy as np
from msgspec import Meta
from msgspec.structs import astuple

from mltool.algorithms.linear.inference import LeastSquaresFit, least_squares
from mltool.core.algorithm import Tune
from mltool.core.arrays import Floats, Ints
from mltool.core.dataset import Dataset, Task
from mltool.core.learner import Encoded, Learner
from mltool.core.run import Run
from mltool.features.curves import Curves
from mltool.features.rarities import without_rare_words
from mltool.features.standardized import Design, Narrowed


class PolynomialFit(LeastSquaresFit, frozen=True):
    """No term of a polynomial moves alone, so its report neither ranks them nor gives a VIF."""

    def leading(self, sample: Design) -> Ints:
        return np.arange(sample.width)

    def statistics(self, coefficients: Floats) -> Mapping[str, Floats]:
        return {name: values for name, values in super().statistics(coefficients).items() if name != "vif"}


class Polynomial(Learner, frozen=True):
    """Least squares on the powers and products of the numbers (Gergonne, 1815). Categories and words add on."""

    tasks = {Task.REGRESSION}
    view = Curves

    degree: Annotated[int, Meta(ge=1, le=20, description="The highest power"), Tune(1, 3)] = 2
    interactions: Annotated[bool, Meta(description="Also multiply different columns"), Tune()] = True

    def fit_view(self, dataset: Dataset) -> Curves:
        every_level = Narrowed(*astuple(without_rare_words(dataset)))
        return Curves.of(every_level, dataset, self.degree, self.interactions)

    def fit(self, data: Encoded[Design], run: Run) -> PolynomialFit:
        return PolynomialFit(*astuple(least_squares(data, True, run)))
