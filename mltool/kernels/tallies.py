"""The sums behind classification metrics. Each row of `weights` is one resampling of the table."""

import numpy as np


# pythran export tally(float64[:,:] order(C), int64[], float64[:,:] order(C))
def tally(weights: np.ndarray, keys: np.ndarray, totals: np.ndarray) -> None:
    for sample in range(len(weights)):
        for row in range(len(keys)):
            totals[sample, int(keys[row])] += weights[sample, row]


# pythran export count_draws(int64[:,:] order(C), float64[:,:] order(C))
def count_draws(draws: np.ndarray, weights: np.ndarray) -> None:
    for sample in range(len(draws)):
        for draw in range(draws.shape[1]):
            weights[sample, int(draws[sample, draw])] += 1.0


# pythran export rank_areas(float64[:,:] order(C), int64[], bool[], bool[], float64[:,:] order(C))
def rank_areas(
    weights: np.ndarray, order: np.ndarray, positive: np.ndarray, ends_tie: np.ndarray, areas: np.ndarray
) -> None:
    """Write the area under the ROC curve and the average precision; NaN where a class is absent.

    `order` lists the rows from the highest score down; `positive` and `ends_tie` are in that order.
    """
    for sample in range(len(weights)):
        hits, seen, earlier_hits, earlier_misses, roc, precision = 0.0, 0.0, 0.0, 0.0, 0.0, 0.0
        for rank in range(len(order)):
            weight = weights[sample, int(order[rank])]
            seen += weight
            hits += weight * int(positive[rank])
            if ends_tie[rank] and seen > 0:
                roc += (seen - hits - earlier_misses) * (hits + earlier_hits) / 2
                precision += (hits - earlier_hits) * hits / seen
                earlier_hits, earlier_misses = hits, seen - hits
        defined = hits > 0 and seen > hits
        areas[sample, 0] = roc / (hits * (seen - hits)) if defined else np.nan
        areas[sample, 1] = precision / hits if defined else np.nan
