"""The encoder for learners that ignore the columns, or hand them on to learners with encoders of their own."""

from typing import Self

from mltool.interfaces.dataset import Dataset
from mltool.interfaces.learner import Encoder


class PassthroughEncoder(Encoder, frozen=True):
    @classmethod
    def fit(cls, dataset: Dataset) -> Self:
        return cls()

    def encode(self, dataset: Dataset) -> Dataset:
        return dataset
