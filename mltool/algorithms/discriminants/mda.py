"""Mixture discriminant analysis."""

from collections.abc import Iterator, Sequence
from functools import partial
from statistics import median_low
from typing import Annotated, Any, NamedTuple, Self

import numpy as np
from msgspec import Meta
from msgspec.structs import replace

from mltool.algorithms.clustering.lloyd import kmeans_centres
from mltool.algorithms.clustering.mixtures import Gaussians, logsumexp_and_softmax, run_em, whitener_of
from mltool.algorithms.discriminants.base import DiscriminantLearner, shrunk_covariance, with_validation_sample
from mltool.algorithms.discriminants.densities import ClassDensities, PrincipalSubspace
from mltool.algorithms.linear.linear_model import LinearModel
from mltool.core.arrays import Floats, Ints, Mask, systematic_sample
from mltool.encoders.linear import DesignMatrix, LinearEncoder
from mltool.interfaces.algorithm import Tune
from mltool.interfaces.dataset import Dataset
from mltool.interfaces.learner import Encoded, ReportTable
from mltool.runtime.run import Run

# Of all the classes, and of each.
SAMPLE_ROWS = 10_000
MIN_SAMPLE_ROWS = 500
ROWS_PER_SUBCLASS = 10
SUBCLASS_GRID = [1, 3, 8]
SEARCH_SHRINKAGE = 0.01  # Keeps subclasses from closing in on the categories of a category.
TOLERANCE = 1e-3


class MixtureDiscriminants(ClassDensities, frozen=True, kw_only=True):
    """A mixture of Gaussians for each class, all with one covariance."""

    subclasses: int

    def probabilities(self, x: DesignMatrix) -> Floats:
        lines = _linear_scores(Gaussians(self.mixing_weights, self.means, self.whiteners))
        return logsumexp_and_softmax(_on_terms(lines, self.axes).scores(x))[1]

    def describe(self, encoder: LinearEncoder, dataset: Dataset, labels: list[str]) -> list[ReportTable]:
        rows = [
            {"class": labels[label], "share_of_rows": float(fraction)}
            for label, fraction in zip(self.component_classes, self.mixing_weights, strict=True)
        ]
        return [*super().describe(encoder, dataset, labels), ReportTable("subclasses", "Subclasses", rows)]


class _Members(NamedTuple):
    """Some rows of one class."""

    points: Floats
    weights: Floats


class Mda(DiscriminantLearner, frozen=True):
    """Mixture discriminant analysis: each class is a few Gaussians of one covariance (Hastie and Tibshirani, 1996)."""

    subclasses: (
        Annotated[int, Meta(ge=1, le=100, description="Gaussians in each class; auto tries 1, 3 and 8"), Tune(1, 12)]
        | None
    ) = None

    @property
    def needs_validation(self) -> bool:
        return self.subclasses is None or self.shrinkage is None

    def with_choices(self, trials: Sequence[MixtureDiscriminants], growth: float) -> Self:
        count = self.subclasses or median_low([trial.subclasses for trial in trials] or [1])
        return replace(
            super().with_choices([one for one in trials if one.subclasses == count], growth), subclasses=count
        )

    def fit(self, data: Encoded[DesignMatrix], run: Run) -> MixtureDiscriminants:
        data = with_validation_sample(data)
        if self.subclasses or not data.held_out:
            return self.best(data, run)
        space = PrincipalSubspace(self, data, run)
        sample = _sample(space)

        def best_of(learner: Mda, run: Run) -> Any:
            return learner.best(
                data, run, lambda values: self.tempered(learner._models(space, sample, values, run), data)
            )

        tried: list[MixtureDiscriminants] = []
        for count in SUBCLASS_GRID:
            found = best_of(replace(self, subclasses=count), run.child(count, 1 / len(SUBCLASS_GRID)))
            if tried and (min(found.losses) >= min(tried[-1].losses) or run.is_past_deadline):
                break
            tried.append(found)
        return tried[-1]

    def models(self, data: Encoded[DesignMatrix], values: Sequence[float], run: Run) -> Iterator[MixtureDiscriminants]:
        space = PrincipalSubspace(self, data, run)
        return self._models(space, _sample(space), values, run)

    def _models(
        self, space: PrincipalSubspace, sample: list[_Members], values: Sequence[float], run: Run
    ) -> Iterator[MixtureDiscriminants]:
        """The subclasses are found on a sample, and then measured on every row."""
        centres = [self._centres(members, run.child(index, 0)) for index, members in enumerate(sample)]
        class_indices = np.repeat(np.arange(len(centres)), list(map(len, centres)))
        mixture = Gaussians(np.ones(len(class_indices)), np.concatenate(centres), np.eye(len(space.variances))[None])
        squares = np.sum([(points.T * weights) @ points for points, weights in sample], axis=0)
        mixture, _ = run_em(
            partial(_em_step, sample, class_indices, squares), mixture, TOLERANCE, run.child("steps", 0)
        )
        model = _on_terms(_linear_scores(mixture), space.axes)
        totals = np.vstack(
            [_subclass_totals(space, index, model, class_indices == index) for index in range(len(centres))]
        )
        for shrinkage in values:
            gaussians = _maximise(totals, np.diag(space.variances * space.total_weight), shrinkage)
            component_classes = space.classes[class_indices]
            count = self.subclasses or 1
            yield MixtureDiscriminants(
                axes=space.axes,
                mixing_weights=gaussians.weights,
                means=gaussians.means,
                whiteners=gaussians.whiteners,
                component_classes=component_classes,
                classes=space.class_count,
                shrinkage=shrinkage,
                subclasses=count,
            )

    def _centres(self, members: _Members, run: Run) -> Floats:
        count = min(self.subclasses or 1, len(members.points) // ROWS_PER_SUBCLASS)
        if count < 2 or not members.points.size:
            return members.points.mean(axis=0, keepdims=True)
        return kmeans_centres(members.points, np.ones(len(members.points)), count, 1, run)


def _sample(space: PrincipalSubspace) -> list[_Members]:
    def members(rows: Ints, class_weight: float) -> _Members:
        fraction = min(1, max(SAMPLE_ROWS, MIN_SAMPLE_ROWS * space.total_weight / class_weight) / len(space.x))
        rows = rows[systematic_sample(len(rows), int(np.ceil(len(rows) * fraction)))]
        return _Members(space.axes.scores(space.x.take(rows)).T.copy(), space.weights[rows] / fraction)

    return list(map(members, space.members, space.class_weights))


def _linear_scores(mixture: Gaussians) -> tuple[Floats, Floats]:
    """The slopes and intercepts of the subclasses' log-likelihoods.

    With one covariance, log-likelihoods are linear, but for a part that they share.
    """
    white = mixture.means @ mixture.whiteners[0].T
    return white @ mixture.whiteners[0], np.log(mixture.weights) - np.vecdot(white, white) / 2


def _on_terms(lines: tuple[Floats, Floats], axes: LinearModel) -> LinearModel:
    slopes, intercepts = lines
    return LinearModel(slopes @ axes.weights, slopes @ axes.intercepts + intercepts, "identity")


def _em_step(
    sample: list[_Members], class_indices: Ints, squares: Floats, mixture: Gaussians
) -> tuple[Gaussians, float]:
    """One step of EM: the next mixture, and the mean log-likelihood.

    A row can come only from the subclasses of its own class.
    """
    slopes, intercepts = _linear_scores(mixture)
    whitener = mixture.whiteners[0]
    totals = []
    likelihood = -np.vdot(whitener @ squares, whitener) / 2
    for index, (points, weights) in enumerate(sample):
        likelihoods, probabilities = logsumexp_and_softmax(
            slopes[class_indices == index] @ points.T + intercepts[class_indices == index, None]
        )
        likelihood += likelihoods @ weights
        totals.append(np.column_stack([probabilities @ weights, probabilities * weights @ points]))
    joined = np.vstack(totals)
    mean = likelihood / joined[:, 0].sum() + np.log(whitener.diagonal()).sum()
    return _maximise(joined, squares, SEARCH_SHRINKAGE), float(mean)


def _subclass_totals(space: PrincipalSubspace, index: int, model: LinearModel, is_own: Mask) -> Floats:
    """For each subclass of one class: its weight, and then the sums of its points."""
    own = LinearModel(model.weights[is_own], model.intercepts[is_own], "identity")

    def totals(x: DesignMatrix, weights: Floats) -> Floats:
        mixing_weights = logsumexp_and_softmax(own.scores(x))[1] * weights
        return np.column_stack([mixing_weights.sum(axis=1), x.column_sums(mixing_weights)])

    class_weights, sums = np.hsplit(space.summed(index, totals), [1])
    return np.hstack([class_weights, sums @ space.axes.weights.T + class_weights * space.axes.intercepts])


def _maximise(totals: Floats, squares: Floats, shrinkage: float) -> Gaussians:
    """The M step. The shared covariance is what the subclasses' means leave of the table's sums of squares."""
    class_weights = totals[:, 0]
    sums = totals[:, 1:]
    means = sums / (class_weights + 1e-12)[:, None]
    whitener = whitener_of(shrunk_covariance((squares - sums.T @ means) / class_weights.sum(), shrinkage))
    return Gaussians((class_weights + 1e-12) / class_weights.sum(), means, whitener[None])
