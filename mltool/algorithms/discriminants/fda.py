"""Flexible discriminant analysis."""

from typing import Annotated, Any

from msgspec import Meta
from msgspec.structs import astuple

from mltool.algorithms.discriminants.base import fit_compact_encoder, with_validation_sample
from mltool.algorithms.discriminants.lda import Lda, LinearDiscriminants
from mltool.encoders.linear import DesignMatrix
from mltool.encoders.polynomial import PolynomialEncoder
from mltool.interfaces.algorithm import Tune
from mltool.interfaces.dataset import Dataset, Numbers
from mltool.interfaces.learner import Encoded, ReportTable
from mltool.runtime.run import Run

MAX_NUMBERS_MULTIPLIED = 30
MAX_HINGES = 600
DEFAULT_KNOTS = 3


class FlexibleDiscriminants(LinearDiscriminants, frozen=True):
    """Linear discriminants of a basis expansion, whose coefficients are not reported."""

    def describe(self, encoder: Any, dataset: Dataset, labels: list[str]) -> list[ReportTable]:
        return self.separation(encoder.standardized, dataset, labels)


class Fda(Lda, frozen=True):
    """Flexible discriminant analysis: optimal scoring on splines and products (Hastie, Tibshirani and Buja, 1994)."""

    encoder = PolynomialEncoder

    degree: (
        Annotated[int, Meta(ge=1, le=5, description="Of the numbers' products; auto is 2 up to 30 numbers"), Tune(1, 2)]
        | None
    ) = None
    knots: (
        Annotated[
            int, Meta(ge=0, le=50, description="Spline knots of a number; auto is 3 up to 200 numbers"), Tune(0, 8)
        ]
        | None
    ) = None

    def fit_encoder(self, dataset: Dataset) -> PolynomialEncoder:
        numbers = sum(isinstance(column, Numbers) for column in dataset.columns)
        knots = min(DEFAULT_KNOTS, MAX_HINGES // max(numbers, 1)) if self.knots is None else self.knots
        degree = self.degree or (2 if numbers <= MAX_NUMBERS_MULTIPLIED else 1)
        return PolynomialEncoder.of(fit_compact_encoder(dataset), dataset, degree, interactions=True, knots=knots)

    def fit(self, data: Encoded[DesignMatrix], run: Run) -> FlexibleDiscriminants:
        return FlexibleDiscriminants(*astuple(self.best(with_validation_sample(data), run)))
