import numpy as np

from mltool.core.arrays import Floats
from mltool.encoders.passthrough import PassthroughEncoder
from mltool.interfaces.dataset import Dataset
from mltool.interfaces.learner import Encoded, Learner, Model
from mltool.runtime.run import Run


class Constant(Model, frozen=True):
    prediction: Floats

    def predict(self, x: Dataset) -> Floats:
        return np.tile(self.prediction, (len(x), 1))


def usual_answer(y: Floats, classes: int, weights: Floats | None = None) -> Floats:
    if not classes:
        return np.array([np.average(y, weights=weights)])
    counts = np.bincount(y.astype(np.int64), weights, classes)
    return np.asarray(counts / counts.sum())


class Baseline(Learner, frozen=True):
    """Ignores the features and predicts the class shares, or the mean."""

    encoder = PassthroughEncoder

    def fit(self, data: Encoded[Dataset], run: Run) -> Constant:
        return Constant(usual_answer(data.y, data.classes, data.weights))
