"""What the learners that treat rows as points in space have in common."""

from typing import Annotated

import numpy as np
from msgspec import Meta

from mltool.core.arrays import Floats
from mltool.encoders.points import PointEncoder, PointMatrix
from mltool.interfaces.dataset import Dataset
from mltool.interfaces.learner import Learner
from mltool.interfaces.unsupervised import UnsupervisedLearner
from mltool.runtime.run import Run

MOST_LEVELS = 100
MOST_WORDS = 1000
WORD_CELLS = 2_000_000  # Each word is a coordinate of every row, so a long table affords fewer.


class PointLearner(Learner, frozen=True, kw_only=True):
    encoder = PointEncoder

    scale: Annotated[bool, Meta(description="Standardise the numbers, so that their units do not matter")] = True

    def fit_encoder(self, dataset: Dataset) -> PointEncoder:
        """A target may hang on a rare category or word, so more of them count than in a clustering."""
        return PointEncoder.fit(dataset, self.scale, MOST_LEVELS, min(max(WORD_CELLS // len(dataset), 100), MOST_WORDS))


class SpatialLearner(PointLearner, UnsupervisedLearner, frozen=True, kw_only=True):
    def fit_encoder(self, dataset: Dataset) -> PointEncoder:
        return PointEncoder.fit(dataset, self.scale)


def sample_of(points: PointMatrix, most: int, run: Run) -> Floats:
    """All the points, or `most` of them at random, in their order."""
    if len(points) <= most:
        return points[:]
    return points[np.sort(run.child("sample").random().choice(len(points), most, replace=False))]


def within_limit(points: PointMatrix, most: int, algorithm: str, run: Run) -> Floats:
    """For a method whose time and memory grow with the square of the rows."""
    if len(points) > most:
        run.listener.note(
            f"{algorithm} compares every pair of rows, so it learned from {most:,} random rows and then placed "
            "the others. -s max_rows=N changes that."
        )
    return sample_of(points, most, run)
