from functools import cached_property

from mltool.core.arrays import Floats
from mltool.core.learner import Model
from mltool.features.compact import CompactPoints, MarkedColumn
from mltool.features.neighbours import Neighbourhood


class StoredRows(Model, frozen=True, dict=True, kw_only=True):
    """A model that keeps its training rows, to look up the nearest ones."""

    points: Floats  # Their coordinates, but for those that `marks` stand for.
    marks: list[MarkedColumn] = []

    @cached_property
    def cloud(self) -> CompactPoints:
        return CompactPoints(self.points, self.marks)

    @cached_property
    def neighbourhood(self) -> Neighbourhood:
        return Neighbourhood(self.cloud)

    def kept_rows(self) -> int:
        return len(self.points)
