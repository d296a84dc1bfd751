"""The encoder for learners that ignore the columns, or hand them on to learners with encoders of their own."""

from typing import Self

from mltool.interfaces.dataset import Categories, Dataset, Words
from mltool.interfaces.learner import Encoder
from mltool.interfaces.output_features import OutputFeature


class PassthroughEncoder(Encoder, frozen=True):
    """Hands the dataset on unchanged."""

    @classmethod
    def fit(cls, dataset: Dataset) -> Self:
        return cls()

    def encode(self, dataset: Dataset) -> Dataset:
        return dataset

    def output_features(self, dataset: Dataset) -> list[OutputFeature]:
        features = []
        for source, column in enumerate(dataset.columns):
            if isinstance(column, Categories):
                features.append(OutputFeature.of(dataset, source, "category", categories=column.categories))
            elif isinstance(column, Words):
                features.append(OutputFeature.of(dataset, source, "text"))
            else:
                features.append(OutputFeature.numeric(dataset, source))
        return features
