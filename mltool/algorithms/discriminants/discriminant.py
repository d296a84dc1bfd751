"""What the discriminants share: how far to shrink their covariances, and to soften their probabilities."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from msgspec import Meta
from msgspec.structs import replace

from mltool.algorithms.linear.path import PathLearner
from mltool.algorithms.losses import LogLoss
from mltool.core.arrays import Floats, spread_sample
from mltool.encoders.linear import CompactLinearEncoder, DesignMatrix
from mltool.encoders.rare_terms import without_rare_terms
from mltool.interfaces.algorithm import Tune
from mltool.interfaces.dataset import Dataset, Task
from mltool.interfaces.learner import Encoded, Encoder
from mltool.runtime.run import Run

LEAST_VARIANCE = 1e-9  # Within the classes, of a standardised term.
LEAST_SHARE = 1e-12  # Of a class that training lacked.
CHOICE_ROWS = 2000
TEMPERATURES = [2 ** (third / 3) for third in range(19)]


class Discriminant(PathLearner, frozen=True):
    tasks = {Task.CLASSIFICATION}
    encoder: ClassVar[type[Encoder]] = CompactLinearEncoder

    setting = "shrinkage"
    grid = [0.9, 0.7, 0.5, 0.3, 0.2, 0.1, 0.05, 0.02, 0.01, 3e-3, 1e-3, 1e-4, 1e-6]
    fallback = 0.5
    patience = 3

    shrinkage: (
        Annotated[
            float,
            Meta(ge=0, le=1, description="How far covariances are drawn to the identity; auto cross-validates"),
            Tune(1e-4, 0.9),
        ]
        | None
    ) = None
    temperature: (
        Annotated[
            float, Meta(ge=0.1, le=1e3, description="Divides the log odds; auto is chosen with the shrinkage, or 1")
        ]
        | None
    ) = None

    def fit_encoder(self, dataset: Dataset) -> Encoder:
        return narrowed(dataset)

    def models(self, data: Encoded[DesignMatrix], shrinkages: Sequence[float], run: Run) -> Iterator[Any]:
        """One for each shrinkage, with `scores` and `tempered`."""
        raise NotImplementedError

    def path(self, data: Encoded[DesignMatrix], values: Sequence[float], run: Run) -> Iterator[Any]:
        return self.tempered(self.models(data, values, run), data)

    def tempered(self, models: Iterator[Any], data: Encoded[DesignMatrix]) -> Iterator[Any]:
        """Classes that are not Gaussian make a discriminant too sure. Shrinkage alone would cure that with errors."""
        for model in models:
            if self.shrinkage is None and self.temperature is None and data.held_out:
                yield model.tempered(_best_temperature(model.scores(data.held_out.x), data.held_out))
            else:
                yield model.tempered(self.temperature or 1.0)

    def with_choices(self, trials: Sequence[Any], growth: float) -> Self:
        temperature = float(np.median([trial.temperature for trial in trials] or [1]))
        return replace(super().with_choices(trials, growth), temperature=self.temperature or temperature)


def narrowed(dataset: Dataset) -> CompactLinearEncoder:
    return CompactLinearEncoder.of(without_rare_terms(dataset), dataset)


def thinned(data: Encoded[DesignMatrix]) -> Encoded[DesignMatrix]:
    """With no more held-out rows than a choice needs. Those outside the commonest class are what it goes by."""
    if data.held_out is None:
        return data
    x, dataset = data.held_out.x, data.held_out.dataset
    rare = len(x) - np.bincount(dataset.y.astype(np.int64)).max()
    rows = spread_sample(len(x), int(len(x) * max(CHOICE_ROWS, 20 * data.classes) / max(rare, 1)))
    return replace(data, held_out=Encoded(x.take(rows), dataset.take(rows)))


def _best_temperature(scores: Floats, rows: Encoded[DesignMatrix]) -> float:
    loss, weights = LogLoss(rows.classes), rows.dataset.row_weights()
    losses = pairwise(loss.values(rows.y, scores / temperature) @ weights for temperature in TEMPERATURES)
    rising = (temperature for temperature, (here, after) in zip(TEMPERATURES, losses, strict=False) if after >= here)
    return next(rising, TEMPERATURES[-1])


def shrunk(covariance: Floats, shrinkage: float) -> Floats:
    return (1 - shrinkage) * covariance + max(shrinkage, LEAST_VARIANCE) * np.eye(len(covariance))
