"""The averaged perceptron."""

from collections.abc import Iterator, Sequence
from typing import Annotated

import numpy as np
from msgspec import Meta
from msgspec.structs import replace

from mltool.algorithms.linear.epochs import EpochRunner, as_linear_model
from mltool.algorithms.linear.linear_model import LinearModel
from mltool.algorithms.linear.path import PathLearner
from mltool.encoders.linear import DesignMatrix, LinearEncoder
from mltool.interfaces.algorithm import Tune
from mltool.interfaces.dataset import Task
from mltool.interfaces.learner import Encoded
from mltool.runtime.run import Goal, Run

DEFAULT_STEPS = 50_000


class PerceptronFit(LinearModel, frozen=True):
    """A perceptron's weights, scaled so that its scores are log odds."""

    losses: list[float] = []


class Perceptron(PathLearner, frozen=True):
    """The classic rule, with its weights averaged over every step (Rosenblatt, 1958; Freund and Schapire, 1999)."""

    tasks = {Task.CLASSIFICATION}
    encoder = LinearEncoder

    setting = "sharpness"
    grid = [2 ** (third / 3) for third in range(-12, 13)]
    fallback = 2.0
    patience = 2

    epochs: (
        Annotated[int, Meta(ge=1, description="Maximum passes over the rows; auto is 5 to 200"), Tune(5, 200)] | None
    ) = None
    sharpness: (
        Annotated[float, Meta(gt=0, le=1e3, description="The log odds of a typical row; auto cross-validates")] | None
    ) = None

    def fit(self, data: Encoded[DesignMatrix], run: Run) -> PerceptronFit:
        return self.best(data, replace(run, goal=Goal()))  # Sharpness changes no decision, so only log loss can judge.

    def path(self, data: Encoded[DesignMatrix], values: Sequence[float], run: Run) -> Iterator[PerceptronFit]:
        model = self._averaged(data, run)
        scores = model.scores(data.x)
        typical = float(np.sqrt(np.mean(scores**2))) or 1.0
        for value in values:
            yield PerceptronFit(model.weights * (value / typical), model.intercepts * (value / typical), "logit")

    def _averaged(self, data: Encoded[DesignMatrix], run: Run) -> LinearModel:
        epochs = EpochRunner(data, "perceptron", 1, run)
        for _ in range(self.epochs or min(max(5, DEFAULT_STEPS // len(data.y)), 200)):
            if not (mistakes := epochs.run()) or run.is_past_deadline:
                break
        if mistakes and data.held_out is None:
            run.listener.note("the perceptron did not separate the classes, which may overlap; it gives its average.")
        # More passes would change nothing but to draw the average towards the weights that separate the classes.
        for _ in range(0 if mistakes else 40):
            scores = as_linear_model(epochs.average(), "logit").scores(data.x)
            if np.array_equal(scores.argmax(axis=0) if len(scores) > 1 else scores[0] > 0, data.y):
                break
            epochs.steps *= 2
        return as_linear_model(epochs.average(), "logit")
