"""Base classes and sampling for the learners that measure distances between rows."""

from typing import Annotated

import numpy as np
from msgspec import Meta

from mltool.core.arrays import Floats
from mltool.core.option_names import option
from mltool.encoders.points import PointEncoder, PointMatrix
from mltool.interfaces.dataset import Dataset
from mltool.interfaces.learner import Learner
from mltool.interfaces.unsupervised import UnsupervisedLearner
from mltool.runtime.run import Run

MAX_CATEGORIES = 100
MAX_WORDS = 1000
WORD_CELLS = 2_000_000  # Each word is a coordinate of every row, so a long table affords fewer.


class PointLearner(Learner, frozen=True, kw_only=True):
    """A learner that sees each row as a point: standardised numbers, and one-hot categories and words."""

    encoder = PointEncoder

    scale: Annotated[bool, Meta(description="Standardise the numbers, so that their units do not matter")] = True

    def fit_encoder(self, dataset: Dataset) -> PointEncoder:
        """Keep more categories and words than a clustering does, since a target may depend on a rare one."""
        max_words = min(max(WORD_CELLS // len(dataset), 100), MAX_WORDS)
        return PointEncoder.fit(dataset, self.scale, MAX_CATEGORIES, max_words)


class UnsupervisedPointLearner(PointLearner, UnsupervisedLearner, frozen=True, kw_only=True):
    """A `PointLearner` with no target, such as a clustering or a projection."""

    def fit_encoder(self, dataset: Dataset) -> PointEncoder:
        return PointEncoder.fit(dataset, self.scale)


def sample_points(points: PointMatrix, max_rows: int, run: Run) -> Floats:
    """Return all the points, or a random sample of `max_rows` of them, in their order."""
    if len(points) <= max_rows:
        return points[:]
    return points[np.sort(run.child("sample").random().choice(len(points), max_rows, replace=False))]


def sample_for_pairwise(points: PointMatrix, max_rows: int, algorithm: str, run: Run) -> Floats:
    """Sample the points for a method whose cost grows with the square of the rows, and tell the user if so."""
    if len(points) > max_rows:
        run.listener.note(
            f"{algorithm} compares every pair of rows, so it learned from {max_rows:,} random rows and then placed "
            f"the others. {option('settings', {'max_rows': 'N'})} changes that."
        )
    return sample_points(points, max_rows, run)
