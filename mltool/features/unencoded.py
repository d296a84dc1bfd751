"""The view for learners that ignore the columns, or hand them on to learners with views of their own."""

from typing import Self

from mltool.core.dataset import Dataset
from mltool.core.learner import View


class Unencoded(View, frozen=True):
    @classmethod
    def fit(cls, dataset: Dataset) -> Self:
        return cls()

    def encode(self, dataset: Dataset) -> Dataset:
        return dataset
