from typing import Annotated, Any

from msgspec import Meta
from msgspec.structs import astuple

from mltool.algorithms.discriminants.discriminant import narrowed, thinned
from mltool.algorithms.discriminants.lda import Discriminants, Lda
from mltool.encoders.linear import DesignMatrix
from mltool.encoders.polynomial import PolynomialEncoder
from mltool.interfaces.algorithm import Tune
from mltool.interfaces.dataset import Dataset, Numbers
from mltool.interfaces.learner import Encoded, ReportTable
from mltool.runtime.run import Run

MOST_NUMBERS_MULTIPLIED = 30
MOST_HINGES, USUAL_KNOTS = 600, 3


class CurvedDiscriminants(Discriminants, frozen=True):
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
        Annotated[int, Meta(ge=0, le=50, description="Bends in each number; auto is 3 up to 200 numbers"), Tune(0, 8)]
        | None
    ) = None

    def fit_encoder(self, dataset: Dataset) -> PolynomialEncoder:
        numbers = sum(isinstance(column, Numbers) for column in dataset.columns)
        knots = min(USUAL_KNOTS, MOST_HINGES // max(numbers, 1)) if self.knots is None else self.knots
        degree = self.degree or (2 if numbers <= MOST_NUMBERS_MULTIPLIED else 1)
        return PolynomialEncoder.of(narrowed(dataset), dataset, degree, True, knots)

    def fit(self, data: Encoded[DesignMatrix], run: Run) -> CurvedDiscriminants:
        return CurvedDiscriminants(*astuple(self.best(thinned(data), run)))
