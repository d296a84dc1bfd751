from collections.abc import Iterator, Sequence
from functools import partial
from statistics import median_low
from typing import Annotated, Any, NamedTuple, Self

import numpy as np
from msgspec import Meta
from msgspec.structs import replace

from mltool.algorithms.clustering.lloyd import best_start
from mltool.algorithms.clustering.mixtures import Gaussians, converge, normalised, whitener_of
from mltool.algorithms.discriminants.densities import Densities, Space
from mltool.algorithms.discriminants.discriminant import Discriminant, shrunk, thinned
from mltool.algorithms.linear.hyperplane import Hyperplane
from mltool.core.arrays import Floats, Ints, Mask, spread_sample
from mltool.encoders.linear import DesignMatrix, LinearEncoder
from mltool.interfaces.algorithm import Tune
from mltool.interfaces.dataset import Dataset
from mltool.interfaces.learner import Encoded, ReportTable
from mltool.runtime.run import Run

SAMPLE_ROWS, LEAST_SAMPLE_ROWS = 10_000, 500  # Of all the classes, and of each.
ROWS_A_SUBCLASS = 10
COUNTS = [1, 3, 8]
SEARCH_SHRINKAGE = 0.01  # Keeps subclasses from closing in on the levels of a category.
TOLERANCE = 1e-3


class Mixtures(Densities, frozen=True, kw_only=True):
    """The Gaussians have one whitener between them."""

    subclasses: int

    def chances(self, x: DesignMatrix) -> Floats:
        lines = _lines(Gaussians(self.shares, self.means, self.whiteners))
        return normalised(_on_terms(lines, self.axes).scores(x))[1]

    def describe(self, encoder: LinearEncoder, dataset: Dataset, labels: list[str]) -> list[ReportTable]:
        rows = [
            {"class": labels[owner], "share_of_rows": float(share)}
            for owner, share in zip(self.owners, self.shares, strict=True)
        ]
        return [*super().describe(encoder, dataset, labels), ReportTable("subclasses", "Subclasses", rows)]


class _Members(NamedTuple):
    """Some rows of one class."""

    points: Floats
    weights: Floats


class Mda(Discriminant, frozen=True):
    """Mixture discriminant analysis: each class is a few Gaussians of one covariance (Hastie and Tibshirani, 1996)."""

    subclasses: (
        Annotated[int, Meta(ge=1, le=100, description="Gaussians in each class; auto tries 1, 3 and 8"), Tune(1, 12)]
        | None
    ) = None

    @property
    def needs_validation(self) -> bool:
        return self.subclasses is None or self.shrinkage is None

    def with_choices(self, trials: Sequence[Mixtures], growth: float) -> Self:
        count = self.subclasses or median_low([trial.subclasses for trial in trials] or [1])
        return replace(
            super().with_choices([one for one in trials if one.subclasses == count], growth), subclasses=count
        )

    def fit(self, data: Encoded[DesignMatrix], run: Run) -> Mixtures:
        data = thinned(data)
        if self.subclasses or not data.held_out:
            return self.best(data, run)
        space = Space(self, data, run)
        sample = _sample(space)

        def best_of(learner: Mda, run: Run) -> Any:
            return learner.best(
                data, run, lambda values: self.tempered(learner._models(space, sample, values, run), data)
            )

        tried: list[Mixtures] = []
        for count in COUNTS:
            found = best_of(replace(self, subclasses=count), run.child(count, 1 / len(COUNTS)))
            if tried and (min(found.losses) >= min(tried[-1].losses) or run.is_late):
                break
            tried.append(found)
        return tried[-1]

    def models(self, data: Encoded[DesignMatrix], values: Sequence[float], run: Run) -> Iterator[Mixtures]:
        space = Space(self, data, run)
        return self._models(space, _sample(space), values, run)

    def _models(self, space: Space, sample: list[_Members], values: Sequence[float], run: Run) -> Iterator[Mixtures]:
        """The subclasses are found on a sample, and then measured on every row."""
        centres = [self._centres(members, run.child(place, 0)) for place, members in enumerate(sample)]
        places = np.repeat(np.arange(len(centres)), list(map(len, centres)))
        mixture = Gaussians(np.ones(len(places)), np.concatenate(centres), np.eye(len(space.variances))[None])
        squares = np.sum([(points.T * weights) @ points for points, weights in sample], axis=0)
        mixture, _ = converge(partial(_step, sample, places, squares), mixture, TOLERANCE, run.child("steps", 0))
        plane = _on_terms(_lines(mixture), space.axes)
        totals = np.vstack([_measured(space, place, plane, places == place) for place in range(len(centres))])
        for shrinkage in values:
            gaussians = _maximise(totals, np.diag(space.variances * space.total), shrinkage)
            owners, count = space.classes[places], self.subclasses or 1
            yield Mixtures(space.axes, *gaussians, owners, space.class_count, shrinkage, subclasses=count)

    def _centres(self, members: _Members, run: Run) -> Floats:
        count = min(self.subclasses or 1, len(members.points) // ROWS_A_SUBCLASS)
        if count < 2 or not members.points.size:
            return members.points.mean(axis=0, keepdims=True)
        return best_start(members.points, np.ones(len(members.points)), count, 1, run)


def _sample(space: Space) -> list[_Members]:
    def members(rows: Ints, mass: float) -> _Members:
        share = min(1, max(SAMPLE_ROWS, LEAST_SAMPLE_ROWS * space.total / mass) / len(space.x))
        rows = rows[spread_sample(len(rows), int(np.ceil(len(rows) * share)))]
        return _Members(space.axes.scores(space.x.take(rows)).T.copy(), space.weights[rows] / share)

    return list(map(members, space.members, space.masses))


def _lines(mixture: Gaussians) -> tuple[Floats, Floats]:
    """With one covariance, log-likelihoods are linear, but for a part that they share. The slopes and the heights."""
    white = mixture.means @ mixture.whiteners[0].T
    return white @ mixture.whiteners[0], np.log(mixture.weights) - np.vecdot(white, white) / 2


def _on_terms(lines: tuple[Floats, Floats], axes: Hyperplane) -> Hyperplane:
    slopes, heights = lines
    return Hyperplane(slopes @ axes.weights, slopes @ axes.intercepts + heights, "identity")


def _step(sample: list[_Members], places: Ints, squares: Floats, mixture: Gaussians) -> tuple[Gaussians, float]:
    """A row can come only from the subclasses of its own class."""
    (slopes, heights), whitener, totals = _lines(mixture), mixture.whiteners[0], []
    likelihood = -np.vdot(whitener @ squares, whitener) / 2
    for place, (points, weights) in enumerate(sample):
        likelihoods, chances = normalised(slopes[places == place] @ points.T + heights[places == place, None])
        likelihood += likelihoods @ weights
        totals.append(np.column_stack([chances @ weights, chances * weights @ points]))
    joined = np.vstack(totals)
    mean = likelihood / joined[:, 0].sum() + np.log(whitener.diagonal()).sum()
    return _maximise(joined, squares, SEARCH_SHRINKAGE), float(mean)


def _measured(space: Space, place: int, plane: Hyperplane, is_own: Mask) -> Floats:
    """For each subclass of one class: its mass, and then the sums of its points."""
    own = Hyperplane(plane.weights[is_own], plane.intercepts[is_own], "identity")

    def totals(x: DesignMatrix, weights: Floats) -> Floats:
        shares = normalised(own.scores(x))[1] * weights
        return np.column_stack([shares.sum(axis=1), x.column_sums(shares)])

    masses, sums = np.hsplit(space.summed(place, totals), [1])
    return np.hstack([masses, sums @ space.axes.weights.T + masses * space.axes.intercepts])


def _maximise(totals: Floats, squares: Floats, shrinkage: float) -> Gaussians:
    """The shared covariance is what the subclasses' means leave of the table's sums of squares."""
    masses, sums = totals[:, 0], totals[:, 1:]
    means = sums / (masses + 1e-12)[:, None]
    whitener = whitener_of(shrunk((squares - sums.T @ means) / masses.sum(), shrinkage))
    return Gaussians((masses + 1e-12) / masses.sum(), means, whitener[None])
