"""A model that ignores the features, like scikit-learn's `DummyClassifier` and `DummyRegressor`."""

import numpy as np

from mltool.core.arrays import Floats
from mltool.encoders.passthrough import PassthroughEncoder
from mltool.interfaces.dataset import Dataset
from mltool.interfaces.learner import Encoded, FittedModel, Learner
from mltool.runtime.run import Run


class ConstantModel(FittedModel, frozen=True):
    """Gives every row the same prediction."""

    prediction: Floats

    def predict(self, x: Dataset) -> Floats:
        return np.tile(self.prediction, (len(x), 1))


def _constant_prediction(y: Floats, classes: int, weights: Floats | None = None) -> Floats:
    """Return the class frequencies, or the mean of a numeric target."""
    if not classes:
        return np.array([np.average(y, weights=weights)])
    counts = np.bincount(y.astype(np.int64), weights, classes)
    return np.asarray(counts / counts.sum())


class Baseline(Learner, frozen=True):
    """Ignores the features and predicts the class frequencies, or the mean."""

    encoder = PassthroughEncoder
    keeps_monotone = True
    takes_exposure = True

    def fit(self, data: Encoded[Dataset], run: Run) -> ConstantModel:
        return ConstantModel(_constant_prediction(data.y, data.classes, data.weights))
