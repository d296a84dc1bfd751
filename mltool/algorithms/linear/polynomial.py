"""Polynomial regression."""

from collections.abc import Mapping
from typing import Annotated

import numpy as np
from msgspec import Meta
from msgspec.structs import astuple

from mltool.algorithms.linear.inference import LeastSquaresFit, least_squares
from mltool.core.arrays import Floats, Ints
from mltool.encoders.infrequent import without_rare_words
from mltool.encoders.linear import CompactLinearEncoder, DesignMatrix
from mltool.encoders.polynomial import PolynomialEncoder
from mltool.interfaces.algorithm import Tune
from mltool.interfaces.dataset import Dataset, Task
from mltool.interfaces.learner import Encoded, Learner
from mltool.runtime.run import Run


class PolynomialFit(LeastSquaresFit, frozen=True):
    """A fitted polynomial. No term of a polynomial moves alone, so its report neither ranks them nor gives a VIF."""

    def ranked_terms(self, sample: DesignMatrix) -> Ints:
        return np.arange(sample.width)

    def coefficient_statistics(self, coefficients: Floats) -> Mapping[str, Floats]:
        return {name: values for name, values in super().coefficient_statistics(coefficients).items() if name != "vif"}


class Polynomial(Learner, frozen=True):
    """Least squares on the powers and products of the numbers (Gergonne, 1815). Categories and words add on."""

    tasks = {Task.REGRESSION}
    encoder = PolynomialEncoder

    degree: Annotated[int, Meta(ge=1, le=20, description="The highest power"), Tune(1, 3)] = 2
    interactions: Annotated[bool, Meta(description="Also multiply different columns"), Tune()] = True

    def fit_encoder(self, dataset: Dataset) -> PolynomialEncoder:
        linear = CompactLinearEncoder(*astuple(without_rare_words(dataset)))
        return PolynomialEncoder.of(linear, dataset, self.degree, self.interactions)

    def fit(self, data: Encoded[DesignMatrix], run: Run) -> PolynomialFit:
        return PolynomialFit(*astuple(least_squares(data, intercept=True, run=run)))
