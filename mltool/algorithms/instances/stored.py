"""The base of models that keep their training rows."""

from functools import cached_property

from msgspec import field

from mltool.core.arrays import Floats
from mltool.encoders.compact import CompactPoints, SparseColumn
from mltool.encoders.neighbours import NeighbourIndex
from mltool.interfaces.learner import FittedModel


class StoredRows(FittedModel, frozen=True, dict=True, kw_only=True):
    """A model that keeps its training rows, to look up the nearest ones."""

    points: Floats  # The rows' dense coordinates.
    sparse_columns: list[SparseColumn] = field(default_factory=list, name="marks")  # Their one-hot coordinates.

    @cached_property
    def training_points(self) -> CompactPoints:
        """The stored rows, with their dense and sparse coordinates together."""
        return CompactPoints(self.points, self.sparse_columns)

    @cached_property
    def neighbourhood(self) -> NeighbourIndex:
        """The index for nearest-neighbour searches, which is built on first use."""
        return NeighbourIndex(self.training_points)

    def kept_rows(self) -> int:
        return len(self.points)
