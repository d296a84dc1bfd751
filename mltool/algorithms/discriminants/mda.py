from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from statistics import median_low
from typing import Annotated, NamedTuple, Self

import numpy as np
from msgspec import Meta
from msgspec.structs import replace

from mltool.algorithms.clustering.lloyd import best_start
from mltool.algorithms.clustering.mixtures import Gaussians, converge, whitener_of
from mltool.algorithms.discriminants.densities import Densities, Members, Space
from mltool.algorithms.discriminants.discriminant import Discriminant, shrunk
from mltool.core.algorithm import Tune
from mltool.core.arrays import Floats, Ints, spread_sample
from mltool.core.dataset import Dataset
from mltool.core.learner import Encoded, Exhibit
from mltool.core.run import Run
from mltool.features.standardized import Design, Standardized

SAMPLE_ROWS, LEAST_SAMPLE_ROWS = 10_000, 500  # Of all the classes, and of each.
ROWS_A_SUBCLASS = 10
COUNTS = [1, 3, 8]
SEARCH_SHRINKAGE = 0.01  # Keeps subclasses from closing in on the levels of a category.
TOLERANCE = 1e-3


class Mixtures(Densities, frozen=True, kw_only=True):
    subclasses: int

    def describe(self, view: Standardized, dataset: Dataset, labels: list[str]) -> list[Exhibit]:
        rows = [
            {"class": labels[owner], "share_of_rows": float(share)}
            for owner, share in zip(self.owners, self.shares, strict=True)
        ]
        return [*super().describe(view, dataset, labels), Exhibit("subclasses", "Subclasses", rows)]


class Mda(Discriminant, frozen=True):
    """Mixture discriminant analysis: each class is a few Gaussians of one covariance (Hastie and Tibshirani, 1996)."""

    subclasses: (
        Annotated[int, Meta(ge=1, le=100, description="Gaussians in each class; auto tries 1, 3 and 8"), Tune(1, 12)]
        | None
    ) = None

    @property
    def undecided(self) -> bool:
        return self.subclasses is None or self.shrinkage is None

    def settled(self, trials: Sequence[Mixtures], growth: float) -> Self:
        count = self.subclasses or median_low([trial.subclasses for trial in trials] or [1])
        return replace(super().settled([one for one in trials if one.subclasses == count], growth), subclasses=count)

    def fit(self, data: Encoded[Design], run: Run) -> Mixtures:
        if self.subclasses or not data.held_out:
            return self.best(data, run)
        tried: list[Mixtures] = []
        for count in COUNTS:
            found = replace(self, subclasses=count).best(data, run.child(count, 1 / len(COUNTS)))
            if tried and (min(found.losses) >= min(tried[-1].losses) or run.is_late):
                break
            tried.append(found)
        return tried[-1]

    def models(self, data: Encoded[Design], values: Sequence[float], run: Run) -> Iterator[Mixtures]:
        """The subclasses are found on a sample, and then measured on every row."""
        space = Space(self, data, run)
        sample = _sample(space, len(data.y))
        centres = [self._centres(members, run.child(place, 0)) for place, members in enumerate(sample)]
        places = np.repeat(np.arange(len(centres)), list(map(len, centres)))
        mixture = Gaussians(np.ones(len(places)), np.concatenate(centres), np.eye(len(space.variances))[None])
        squares = np.sum([(points.T * weights) @ points for points, weights in sample], axis=0)

        def step(mixture: Gaussians) -> tuple[Gaussians, float]:
            found = _expect(mixture, places, sample)
            return _maximise([found], squares, SEARCH_SHRINKAGE), found.likelihood / found.masses.sum()

        mixture, _ = converge(step, mixture, TOLERANCE, run.child("steps", 0))
        parts = list(space.map(partial(_expect, mixture, places)))
        for shrinkage in values:
            gaussians = _maximise(parts, np.diag(space.variances * space.total), shrinkage)
            owners = space.classes[places]
            yield Mixtures(space.axes, *gaussians, owners, data.classes, shrinkage, subclasses=self.subclasses or 1)

    def _centres(self, members: Members, run: Run) -> Floats:
        count = min(self.subclasses or 1, len(members.points) // ROWS_A_SUBCLASS)
        if count < 2 or not members.points.size:
            return members.points.mean(axis=0, keepdims=True)
        return best_start(members.points, np.ones(len(members.points)), count, 1, run)


class _Expected(NamedTuple):
    likelihood: float
    masses: Floats
    sums: Floats


def _sample(space: Space, rows: int) -> list[Members]:
    shares = space.masses / space.total
    keep = np.maximum(SAMPLE_ROWS / rows, LEAST_SAMPLE_ROWS / (shares * rows))

    def thinned(members: Members, share: float) -> Members:
        count = len(members.points)
        chosen = spread_sample(count, int(np.ceil(count * min(share, 1))))
        return Members(members.points[chosen], members.weights[chosen] / min(share, 1))

    parts = space.map(lambda classes: list(map(thinned, classes, keep)))
    return [Members(*map(np.concatenate, zip(*own, strict=True))) for own in zip(*parts, strict=True)]


def _expect(mixture: Gaussians, places: Ints, classes: list[Members]) -> _Expected:
    """A row can come only from the subclasses of its own class."""
    likelihood, masses, sums = 0.0, [], []
    for place, (points, weights) in enumerate(classes):
        own = Gaussians(mixture.weights[places == place], mixture.means[places == place], mixture.whiteners)
        likelihoods, chances = own.posterior(points)
        likelihood += float(likelihoods @ weights)
        masses.append(chances @ weights)
        sums.append(chances * weights @ points)
    return _Expected(likelihood, np.concatenate(masses), np.concatenate(sums))


def _maximise(parts: Iterable[_Expected], squares: Floats, shrinkage: float) -> Gaussians:
    """The shared covariance is what the subclasses' means leave of the table's sums of squares."""
    _, masses, sums = (np.sum(part, axis=0) for part in zip(*parts, strict=True))
    means = sums / (masses + 1e-12)[:, None]
    whitener = whitener_of(shrunk((squares - sums.T @ means) / masses.sum(), shrinkage))
    return Gaussians((masses + 1e-12) / masses.sum(), means, whitener[None])
