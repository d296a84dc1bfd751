"""Whitening: coordinates in which the Euclidean distance is a regularised Mahalanobis distance."""

from functools import cached_property
from typing import Self

import numpy as np
from msgspec import Struct

from mltool.core.arrays import Floats, Ints
from mltool.core.errors import require_match
from mltool.encoders.tree import TreeFeature

MIN_CATEGORY_SHARE = 0.02  # A rarer category has no coordinate of its own.
INDICATOR_SCALE = 0.5  # The standard deviation of an indicator that half of the rows have.
MAX_WHITENED = 256  # More coordinates are only standardised.
MIN_RIDGE = 0.02
RIDGE_GROWTH = 30  # By the square of coordinates per row. Without it, new rows would lie further out than training's.
FEW_VALUES = 30
IMPUTATION_SWEEPS = 4


class Whitening(Struct, frozen=True, forbid_unknown_fields=True, dict=True):
    """Standardises numbers, one-hot encodes common categories, and then removes the correlations among them.

    A row that breaks a correlation then lies far out, however ordinary each of its values is.
    """

    widths: Ints  # Each feature's number of coordinates.
    centres: Floats
    scales: Floats
    matrix: Floats  # Empty if the coordinates are only standardised.

    def __post_init__(self) -> None:
        width = int(self.widths.sum())
        require_match(self.centres.shape == self.scales.shape == (width,), "centres and scales")
        require_match(self.matrix.shape in ((width, width), (0,)), "whitening and coordinates")

    @classmethod
    def fit(cls, features: list[TreeFeature], *, decorrelate: bool) -> Self:
        """Fit to features whose categories are coded by falling frequency."""
        widths = np.array([_width(feature) for feature in features])
        coordinates = _coordinates(features, widths)
        width, rows = coordinates.shape
        known = np.maximum(np.count_nonzero(coordinates == coordinates, axis=1), 1)
        centres = np.nansum(coordinates, axis=1) / known
        deviations = np.sqrt(np.nansum(np.square(coordinates - centres[:, None]), axis=1) / known)
        is_number = np.repeat([not feature.categories for feature in features], widths)
        scales = np.where(is_number, np.where(deviations > 0, deviations, 1), INDICATOR_SCALE)
        whitening = cls(widths, centres, scales, np.empty(0))
        if not decorrelate or width > MAX_WHITENED:
            return whitening
        ridge = MIN_RIDGE + RIDGE_GROWTH * (width / rows) ** 2
        # Imputed values vary less than known ones, and a few known ones less than later ones will.
        least_variances = np.square(deviations / scales) * (1 + FEW_VALUES * (1 / known - 1 / rows))
        # Missing values weaken the first estimate of the correlations, by which the next one imputes them.
        for _ in range(1 if (known == rows).all() else 3):
            standardised = whitening._standardised(features)
            covariance = standardised @ standardised.T / rows
            np.fill_diagonal(covariance, np.maximum(covariance.diagonal(), least_variances))
            variances, axes = np.linalg.eigh(covariance)
            whitening = cls(widths, centres, scales, axes * np.sqrt((1 + ridge) / (variances + ridge)))
        return whitening

    def points(self, features: list[TreeFeature]) -> Floats:
        """A point for each row."""
        standardised = self._standardised(features).T
        return standardised @ self.matrix if self.matrix.size else np.ascontiguousarray(standardised)

    @cached_property
    def _precision(self) -> Floats:
        return self.matrix @ self.matrix.T

    def _standardised(self, features: list[TreeFeature]) -> Floats:
        """A row for each coordinate, with missing values imputed by their mean given the row's other values.

        The plain mean would itself make an odd combination. The conditional one is found by Gauss-Seidel iteration.
        """
        coordinates = _coordinates(features, self.widths)
        coordinates -= self.centres[:, None]
        coordinates /= self.scales[:, None]
        is_missing = np.isnan(coordinates)
        coordinates[is_missing] = 0
        if self.matrix.size and len(rows := np.flatnonzero(is_missing.any(axis=0))):
            incomplete = coordinates[:, rows]
            is_missing = is_missing[:, rows]
            for index in np.tile(np.flatnonzero(is_missing.any(axis=1)), IMPUTATION_SWEEPS):
                weights = self._precision[index]
                incomplete[index] -= is_missing[index] * (weights @ incomplete) / weights[index]
            coordinates[:, rows] = incomplete
        return coordinates


def _width(feature: TreeFeature) -> int:
    if not feature.categories:
        return 1
    counts = np.bincount(feature.values[~np.isnan(feature.values)].astype(np.int64))
    return int(np.logical_and.accumulate(counts >= MIN_CATEGORY_SHARE * len(feature.values)).sum())


def _coordinates(features: list[TreeFeature], widths: Ints) -> Floats:
    """A row for each number, and for each common category's indicator. NaN is a missing value."""
    rows = []
    for feature, width in zip(features, widths.tolist(), strict=True):
        if feature.categories:
            rows += [np.where(np.isnan(feature.values), np.nan, feature.values == code) for code in range(width)]
        else:
            rows.append(feature.values)
    return np.array(rows, np.float64).reshape(len(rows), len(features[0].values))
