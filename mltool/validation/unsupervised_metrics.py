"""Metrics for models that have no target. As in metrics.py, a measure takes many weightings of the rows at once."""

import numpy as np

from mltool.core.arrays import Floats, Ints, starts_of
from mltool.encoders.distances import Distances, squared_lengths
from mltool.kernels.tallies import tally
from mltool.runtime.run import Run
from mltool.validation.metrics import Measure, Metric, weighted_means

_ONE_LABEL = "these rows have only one label"
METRICS = {
    "silhouette": Metric(
        "separation, -1 to 1",
        higher_is_better=True,
        undefined_when="it takes two clusters, and a cluster with two rows",
    ),
    "inertia": Metric("sum of squared distances", higher_is_better=False),
    "log_likelihood": Metric("of the average row", higher_is_better=True),
    "quantisation_error": Metric("distance to a unit", higher_is_better=False),
    "topographic_error": Metric("best two units apart", higher_is_better=False),
    "adjusted_rand": Metric("0 is chance, 1 exact", higher_is_better=True, undefined_when=_ONE_LABEL),
    "mutual_information": Metric("shared, 0 to 1", higher_is_better=True, undefined_when=_ONE_LABEL),
    "purity": Metric("has the majority label", higher_is_better=True, undefined_when=_ONE_LABEL),
    "anomaly_rate": Metric("rows flagged", higher_is_better=False),
    "mean_score": Metric("0.5 or less is ordinary", higher_is_better=False),
    "variance_kept": Metric(
        "of the total variance", higher_is_better=True, undefined_when="every row is at the training mean"
    ),
    "reconstruction_error": Metric("squared error of a row", higher_is_better=False),
    "recalled": Metric("settle on a stored row", higher_is_better=True),
    "cells_changed": Metric("fraction recall flips", higher_is_better=False),
    "stress": Metric("distances distorted", higher_is_better=False, undefined_when="it takes two different rows"),
}


def silhouettes(points: Floats, labels: Ints, run: Run | None = None) -> Floats:
    """Each point's silhouette: how much nearer it is to its own cluster than to the next (Rousseeuw, 1987)."""
    _, labels, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    if not 1 < len(sizes) < len(points):
        return np.full(len(points), np.nan)
    distances = Distances(points[np.argsort(labels, kind="stable")])
    starts = starts_of(sizes)[:-1]

    def of_block(rows: slice) -> Floats:
        squared = distances.squared(points[rows])
        own = labels[rows]
        sums = np.add.reduceat(np.sqrt(squared, out=squared), starts, axis=1)
        at_own = (np.arange(len(own)), own)
        within_cluster = sums[at_own] / np.maximum(sizes[own] - 1, 1)
        sums[at_own] = np.inf
        nearest_cluster = (sums / sizes).min(axis=1)
        return (
            (sizes[own] > 1)
            * (nearest_cluster - within_cluster)
            / np.maximum(np.maximum(within_cluster, nearest_cluster), 1e-300)
        )

    return np.concatenate(list((run or Run()).map(of_block, distances.blocks(len(points)))))


def stresses(points: Floats, embedding: Floats, run: Run) -> Floats:
    """Each point's contribution to Sammon's stress, which is their mean."""
    true = Distances(points)
    mapped = Distances(embedding)

    def of_block(rows: slice) -> Floats:
        squared = true.squared(points[rows])
        differs = squared > 1e-12 * squared_lengths(points[rows])[:, None]  # Duplicates differ only by rounding.
        lengths = np.sqrt(squared, where=differs, out=np.ones(squared.shape))
        errors = (np.sqrt(mapped.squared(embedding[rows])) - lengths) ** 2 / lengths
        return np.array([errors.sum(axis=1, where=differs), lengths.sum(axis=1, where=differs)])

    errors, lengths = np.hstack(list(run.map(of_block, true.blocks(len(points)))))
    return np.where(errors > 1e-20 * lengths, errors, 0) / (lengths.mean() or np.nan)  # The rest is rounding.


def row_measure(terms: dict[str, Floats]) -> Measure:
    """The measure of the metrics that follow from a term for each row. `spread` is a row's squared norm."""

    def measure(weights: Floats) -> dict[str, Floats]:
        means = weighted_means(weights, terms)
        if "inertia" in means:
            means["inertia"] = weights @ terms["inertia"]
        if "reconstruction_error" in means:
            spread = np.where(means["spread"] > 0, means["spread"], np.nan)
            means["variance_kept"] = 1 - means["reconstruction_error"] / spread
        return means

    return measure


def agreement_measure(labels: Ints, clusters: Ints) -> Measure:
    """The measure of how clusters agree with labels: adjusted Rand index, purity and normalised mutual information.

    The last is divided by the mean of the two entropies.
    """
    width = int(labels.max()) + 1
    cells, keys = np.unique(clusters * width + labels, return_inverse=True)
    cluster_starts = np.unique(cells // width, return_index=True)[1]

    def measure(weights: Floats) -> dict[str, Floats]:
        contingency = np.zeros((len(weights), len(cells)))
        by_label = np.zeros((len(weights), width))
        tally(weights, keys, contingency)
        tally(weights, labels, by_label)
        rows = weights.sum(axis=1)
        tables = (contingency, by_label, np.add.reduceat(contingency, cluster_starts, axis=1))
        both, same_label, same_cluster = ((counts * (counts - 1)).sum(axis=1) for counts in tables)
        joint, *entropies = (np.log(rows) - (n * np.log(np.maximum(n, 1))).sum(axis=1) / rows for n in tables)
        with np.errstate(divide="ignore", invalid="ignore"):
            expected_pairs = same_label * same_cluster / (rows * (rows - 1))
            return {
                "adjusted_rand": (both - expected_pairs) / ((same_label + same_cluster) / 2 - expected_pairs),
                "mutual_information": np.maximum(2 - 2 * joint / sum(entropies), 0),
                "purity": np.maximum.reduceat(contingency, cluster_starts, axis=1).sum(axis=1) / rows,
            }

    return measure
