"""Principal component regression."""

from collections.abc import Iterator, Sequence
from typing import Annotated

from msgspec import Meta

from mltool.algorithms.linear.linear_model import LinearModel
from mltool.algorithms.linear.path import PathLearner
from mltool.algorithms.linear.sufficient_statistics import MAX_COMPONENTS, checked_statistics
from mltool.encoders.linear import CompactLinearEncoder, DesignMatrix, LinearEncoder
from mltool.interfaces.algorithm import Tune
from mltool.interfaces.dataset import Dataset, Task
from mltool.interfaces.learner import Encoded, ReportTable
from mltool.runtime.run import Run


class ComponentFit(LinearModel, frozen=True):
    """A linear model fitted on the leading principal components."""

    components: int
    variance: float  # Their explained variance ratio.
    losses: list[float] = []

    def describe(self, encoder: LinearEncoder, dataset: Dataset, labels: list[str]) -> list[ReportTable]:
        used = ReportTable("components", "Components", [{"used": self.components, "share_of_variance": self.variance}])
        return [*super().describe(encoder, dataset, labels), used]


class Pcr(PathLearner, frozen=True):
    """Least squares on the leading principal components (Massy, 1965)."""

    tasks = {Task.REGRESSION}
    encoder = CompactLinearEncoder

    setting = "components"
    grid = sorted({min(round(1.1**step), MAX_COMPONENTS) for step in range(93)})
    fallback = 1
    patience = len(grid)  # A late component may matter most.

    components: (
        Annotated[int, Meta(ge=1, description="How many components to use; auto cross-validates"), Tune(1, 100)] | None
    ) = None

    def fit(self, data: Encoded[DesignMatrix], run: Run) -> ComponentFit:
        return self.best(data, run)

    def path(self, data: Encoded[DesignMatrix], values: Sequence[int], run: Run) -> Iterator[ComponentFit]:
        statistics = checked_statistics(self, data, run)
        squares, axes = statistics.eigendecomposition()
        slopes = axes @ statistics.cross_products[0] / squares
        for count in (min(value, len(squares)) for value in values):
            variance = float(squares[:count].sum() / (squares.sum() or 1))
            weights, intercepts = statistics.with_intercept(slopes[:count] @ axes[:count])
            yield ComponentFit(
                weights=weights, intercepts=intercepts, link="identity", components=count, variance=variance
            )
            if count == len(squares):
                return
