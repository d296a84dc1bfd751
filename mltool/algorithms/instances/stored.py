from functools import cached_property

from mltool.core.arrays import Floats
from mltool.encoders.compact import CompactPoints, SparseColumn
from mltool.encoders.neighbours import Neighbourhood
from mltool.interfaces.learner import Model


class StoredRows(Model, frozen=True, dict=True, kw_only=True):
    """A model that keeps its training rows, to look up the nearest ones."""

    points: Floats  # Their coordinates, but for those that `marks` stand for.
    marks: list[SparseColumn] = []

    @cached_property
    def cloud(self) -> CompactPoints:
        return CompactPoints(self.points, self.marks)

    @cached_property
    def neighbourhood(self) -> Neighbourhood:
        return Neighbourhood(self.cloud)

    def kept_rows(self) -> int:
        return len(self.points)
