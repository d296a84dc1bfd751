"""What the discriminants share: how far to shrink their covariances, and to soften their probabilities."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from msgspec import Meta
from msgspec.structs import replace

from mltool.algorithms.linear.path import PathLearner
from mltool.algorithms.losses import LogLoss
from mltool.core.arrays import Floats, systematic_sample
from mltool.encoders.infrequent import without_rare_terms
from mltool.encoders.linear import CompactLinearEncoder, DesignMatrix
from mltool.interfaces.algorithm import Tune
from mltool.interfaces.dataset import Dataset, Task
from mltool.interfaces.learner import Encoded, Encoder
from mltool.runtime.run import Run

MIN_VARIANCE = 1e-9  # Within the classes, of a standardised term.
MIN_PRIOR = 1e-12  # Of a class that training lacked.
VALIDATION_ROWS = 2000
TEMPERATURES = [2 ** (third / 3) for third in range(19)]


class DiscriminantLearner(PathLearner, frozen=True):
    """The base of the discriminant analyses, which selects shrinkage and temperature on validation rows."""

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
        return fit_compact_encoder(dataset)

    def models(self, data: Encoded[DesignMatrix], shrinkages: Sequence[float], run: Run) -> Iterator[Any]:
        """Yield a model for each shrinkage. It must have the methods `scores` and `tempered`."""
        raise NotImplementedError

    def path(self, data: Encoded[DesignMatrix], values: Sequence[float], run: Run) -> Iterator[Any]:
        return self.tempered(self.models(data, values, run), data)

    def tempered(self, models: Iterator[Any], data: Encoded[DesignMatrix]) -> Iterator[Any]:
        """Yield the models calibrated by temperature scaling.

        Classes that are not Gaussian make a discriminant too sure. Shrinkage alone would cure that with errors.
        """
        for model in models:
            if self.shrinkage is None and self.temperature is None and data.held_out:
                yield model.tempered(_best_temperature(model.scores(data.held_out.x), data.held_out))
            else:
                yield model.tempered(self.temperature or 1.0)

    def with_choices(self, trials: Sequence[Any], growth: float) -> Self:
        temperature = float(np.median([trial.temperature for trial in trials] or [1]))
        return replace(super().with_choices(trials, growth), temperature=self.temperature or temperature)


def fit_compact_encoder(dataset: Dataset) -> CompactLinearEncoder:
    """Fit a linear encoder with few enough features for their covariance matrix."""
    return CompactLinearEncoder.of(without_rare_terms(dataset), dataset)


def with_validation_sample(data: Encoded[DesignMatrix]) -> Encoded[DesignMatrix]:
    """The data with no more validation rows than selection needs, going by those outside the commonest class."""
    if data.held_out is None:
        return data
    x = data.held_out.x
    dataset = data.held_out.dataset
    rare = len(x) - np.bincount(dataset.y.astype(np.int64)).max()
    rows = systematic_sample(len(x), int(len(x) * max(VALIDATION_ROWS, 20 * data.classes) / max(rare, 1)))
    return replace(data, held_out=Encoded(x.take(rows), dataset.take(rows)))


def _best_temperature(scores: Floats, rows: Encoded[DesignMatrix]) -> float:
    loss = LogLoss(rows.classes)
    weights = rows.dataset.row_weights()
    losses = pairwise(loss.values(rows.y, scores / temperature) @ weights for temperature in TEMPERATURES)
    rising = (temperature for temperature, (here, after) in zip(TEMPERATURES, losses, strict=False) if after >= here)
    return next(rising, TEMPERATURES[-1])


def shrunk_covariance(covariance: Floats, shrinkage: float) -> Floats:
    """A covariance matrix shrunk towards the identity."""
    return (1 - shrinkage) * covariance + max(shrinkage, MIN_VARIANCE) * np.eye(len(covariance))
