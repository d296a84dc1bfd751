"""TF-IDF vectors of a column of strings, with the two things that are learned from them: components and weights."""

from collections.abc import Sequence

import numpy as np

from mltool.core.arrays import Floats, owners_of, starts_of
from mltool.encoders.one_hot import OneHot

OVERSAMPLING = 4
POWER_ITERATIONS = 2
PENALTY = 2.0
RIDGE_ITERATIONS = 10  # Stopping so early only shrinks the weights a little more.
TINY = 1e-300  # Keeps a solved system from dividing zero by zero.


class TfIdf:
    """A matrix with a row for each of the table's, which is only ever multiplied and never formed.

    A label (a category or a word) is a unit vector: half its character trigrams, and half a term of its own. A row is
    the sum of its labels' vectors, weighted by their inverse document frequencies (IDF), over the weights' norm.
    """

    def __init__(self, occurrences: OneHot, labels: list[str]) -> None:
        rows = len(occurrences)
        counts = occurrences.column_sums(np.ones((1, rows)))
        self.idf = _idf(counts[0], rows)
        self._occurrences = occurrences
        self._row_scales = inverse_norms(occurrences, self.idf)
        self._trigrams = _trigrams(labels)
        self._trigram_idf = _idf(self._trigrams.column_sums(counts)[0], rows)
        self._trigram_scales = inverse_norms(self._trigrams, self._trigram_idf)
        self._label_weights = self.idf / np.sqrt(2)
        self.width = self._trigrams.width + len(labels)

    def by_label(self, vectors: Floats) -> Floats:
        """What each label adds to a row's product with each vector, before the row is scaled."""
        of_trigrams, own = np.split(vectors, [self._trigrams.width], axis=1)
        spelling = self._trigrams.product(of_trigrams * self._trigram_idf) * self._trigram_scales
        return np.asarray((spelling + own) * self._label_weights)

    def times(self, vectors: Floats) -> Floats:
        """`vectors @ matrix.T`."""
        return self._occurrences.product(self.by_label(vectors)) * self._row_scales

    def column_sums(self, values: Floats) -> Floats:
        """`values @ matrix`."""
        own = self._occurrences.column_sums(values * self._row_scales) * self._label_weights
        return np.hstack([self._trigrams.column_sums(own * self._trigram_scales) * self._trigram_idf, own])


def inverse_norms(occurrences: OneHot, idf: Floats) -> Floats:
    """One over the norm of each row's weights, or 1 for an empty row."""
    return np.asarray(1 / np.sqrt(np.maximum(occurrences.product(idf[None] ** 2)[0], 1)))


def _idf(counts: Floats, rows: int) -> Floats:
    return np.asarray(1 + np.log((1 + rows) / (1 + np.minimum(counts, rows))))


def _trigrams(labels: list[str]) -> OneHot:
    """The runs of three characters in each label, which is in lower case and has a blank at each end."""
    padded = [f" {label.lower()} " for label in labels]
    lengths = np.array([len(label) for label in padded], np.int64)
    letters = np.frombuffer("".join(padded).encode("utf-32-le"), "<u4").astype(np.int64)
    owners = owners_of(starts_of(lengths))
    packed = letters[:-2] << 42 | letters[1:-1] << 21 | letters[2:]  # A code point has 21 bits.
    distinct, ids = np.unique(packed[owners[:-2] == owners[2:]], return_inverse=True)
    return OneHot(starts_of(lengths - 2), ids.astype(np.int32), len(distinct))


def singular_vectors(matrix: TfIdf, count: int) -> Floats:
    """The first right singular vectors, by randomised subspace iteration (Halko et al., 2011)."""
    basis = np.random.default_rng(0).standard_normal((count + OVERSAMPLING, matrix.width))
    for _ in range(POWER_ITERATIONS):
        basis = np.linalg.qr(matrix.column_sums(matrix.times(basis)).T).Q.T
    projected = matrix.times(basis)
    return np.asarray(np.linalg.eigh(projected @ projected.T).eigenvectors.T[::-1][:count] @ basis)


def ridge_weights(matrices: Sequence[TfIdf], summands: Sequence[Floats]) -> list[Floats]:
    """Ridge regression on the matrices side by side, by conjugate gradients. Returns each matrix's weights.

    `summands` are the rows' weights, and then each centred target times them.
    """
    row_weights, *targets = summands
    ends = np.cumsum([matrix.width for matrix in matrices])[:-1]

    def times(vectors: Floats) -> Floats:
        parts = zip(matrices, np.split(vectors, ends, axis=1), strict=True)
        return np.asarray(sum(matrix.times(part) for matrix, part in parts))

    def column_sums(values: Floats) -> Floats:
        return np.hstack([matrix.column_sums(values) for matrix in matrices])

    def dot(left: Floats, right: Floats) -> Floats:
        return np.asarray(np.vecdot(left, right)[:, None] + TINY)

    residual = direction = column_sums(np.array(targets))
    solution = np.zeros_like(residual)
    for _ in range(RIDGE_ITERATIONS):
        image = column_sums(times(direction) * row_weights) + PENALTY * direction
        norm = dot(residual, residual)
        step = norm / dot(direction, image)
        solution += step * direction
        residual = residual - step * image
        direction = residual + dot(residual, residual) / norm * direction
    return np.split(solution, ends, axis=1)
