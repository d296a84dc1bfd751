"""Metrics for models that have no target. As in metrics.py, a measure takes many weightings of the rows at once."""

import numpy as np

from mltool.core.arrays import Floats, Ints, starts_of
from mltool.encoders.distances import Distances, squared_lengths
from mltool.kernels.tallies import tally
from mltool.runtime.run import Run
from mltool.validation.metrics import Measure, Metric, weighted_means

_ONE_LABEL = "these rows have only one label"
METRICS = {
    "silhouette": Metric("separation, -1 to 1", True, "it takes two clusters, and a cluster with two rows"),
    "inertia": Metric("squares to centres", False),
    "log_likelihood": Metric("of the average row", True),
    "quantisation_error": Metric("distance to a unit", False),
    "topographic_error": Metric("best units apart", False),
    "adjusted_rand": Metric("0 is chance, 1 exact", True, _ONE_LABEL),
    "mutual_information": Metric("shared, 0 to 1", True, _ONE_LABEL),
    "purity": Metric("has the usual label", True, _ONE_LABEL),
    "anomaly_rate": Metric("rows flagged", False),
    "mean_score": Metric("0.5 or less is ordinary", False),
    "variance_kept": Metric("share of variance", True, "every row is at the training mean"),
    "reconstruction_error": Metric("squares left out", False),
    "recalled": Metric("settle on a stored row", True),
    "cells_changed": Metric("share that recall flips", False),
    "stress": Metric("distances distorted", False, "it takes two different rows"),
}


def silhouettes(points: Floats, labels: Ints, run: Run | None = None) -> Floats:
    """How much nearer each point is to its own cluster than to the next best, from -1 to 1 (Rousseeuw, 1987)."""
    _, labels, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    if not 1 < len(sizes) < len(points):
        return np.full(len(points), np.nan)
    distances, starts = Distances(points[np.argsort(labels, kind="stable")]), starts_of(sizes)[:-1]

    def of_block(rows: slice) -> Floats:
        squared, own = distances.squared(points[rows]), labels[rows]
        sums, at_own = np.add.reduceat(np.sqrt(squared, out=squared), starts, axis=1), (np.arange(len(own)), own)
        inside = sums[at_own] / np.maximum(sizes[own] - 1, 1)
        sums[at_own] = np.inf
        outside = (sums / sizes).min(axis=1)
        return (sizes[own] > 1) * (outside - inside) / np.maximum(np.maximum(inside, outside), 1e-300)

    return np.concatenate(list((run or Run()).map(of_block, distances.blocks(len(points)))))


def stresses(points: Floats, places: Floats, run: Run) -> Floats:
    """Each point's part in Sammon's stress, which is their mean."""
    true, mapped = Distances(points), Distances(places)

    def of_block(rows: slice) -> Floats:
        squared = true.squared(points[rows])
        differs = squared > 1e-12 * squared_lengths(points[rows])[:, None]  # Twins differ only by rounding.
        lengths = np.sqrt(squared, where=differs, out=np.ones(squared.shape))
        errors = (np.sqrt(mapped.squared(places[rows])) - lengths) ** 2 / lengths
        return np.array([errors.sum(axis=1, where=differs), lengths.sum(axis=1, where=differs)])

    errors, lengths = np.hstack(list(run.map(of_block, true.blocks(len(points)))))
    return np.where(errors > 1e-20 * lengths, errors, 0) / (lengths.mean() or np.nan)  # The rest is rounding.


def row_measure(terms: dict[str, Floats]) -> Measure:
    """Metrics that are means of a figure for each row, or follow from them. `spread` is a row's squared length."""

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
    """Mutual information is divided by the mean of the two entropies."""
    width = int(labels.max()) + 1
    cells, keys = np.unique(clusters * width + labels, return_inverse=True)
    cluster_starts = np.unique(cells // width, return_index=True)[1]

    def measure(weights: Floats) -> dict[str, Floats]:
        together, by_label = np.zeros((len(weights), len(cells))), np.zeros((len(weights), width))
        tally(weights, keys, together)
        tally(weights, labels, by_label)
        rows, tables = weights.sum(axis=1), (together, by_label, np.add.reduceat(together, cluster_starts, axis=1))
        both, same_label, same_cluster = ((counts * (counts - 1)).sum(axis=1) for counts in tables)
        joint, *entropies = (np.log(rows) - (n * np.log(np.maximum(n, 1))).sum(axis=1) / rows for n in tables)
        with np.errstate(divide="ignore", invalid="ignore"):
            chance = same_label * same_cluster / (rows * (rows - 1))
            return {
                "adjusted_rand": (both - chance) / ((same_label + same_cluster) / 2 - chance),
                "mutual_information": np.maximum(2 - 2 * joint / sum(entropies), 0),
                "purity": np.maximum.reduceat(together, cluster_starts, axis=1).sum(axis=1) / rows,
            }

    return measure
