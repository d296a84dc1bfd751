"""The sums behind classification metrics. Each row of `weights` is one bootstrap sample of the table."""

import numpy as np


# pythran export tally(float64[:,:] order(C), int64[], float64[:,:] order(C))
def tally(weights: np.ndarray, keys: np.ndarray, totals: np.ndarray) -> None:
    """Sum the rows' weights by key, as for the cells of a confusion matrix.

    weights: (samples, rows).
    keys: (rows,) each row's column of `totals`.
    totals: (samples, keys) updated.
    """
    for sample in range(len(weights)):
        for row in range(len(keys)):
            totals[sample, int(keys[row])] += weights[sample, row]


# pythran export count_draws(int64[:,:] order(C), float64[:,:] order(C))
def count_draws(draws: np.ndarray, weights: np.ndarray) -> None:
    """Count how often each row was drawn.

    draws: (samples, draws) row numbers.
    weights: (samples, rows) updated.
    """
    for sample in range(len(draws)):
        for draw in range(draws.shape[1]):
            weights[sample, int(draws[sample, draw])] += 1.0


# pythran export rank_areas(float64[:,:] order(C), int64[], bool[], bool[], float64[:,:] order(C))
def rank_areas(
    weights: np.ndarray, order: np.ndarray, positive: np.ndarray, ends_tie: np.ndarray, areas: np.ndarray
) -> None:
    """Find the area under the ROC curve and the average precision of each sample.

    weights: (samples, rows).
    order: (rows,) the rows from the highest score down.
    positive: (rows,) in that order, whether each is of the positive class.
    ends_tie: (rows,) in that order, whether each is the last with its score.
    areas: (samples, 2) written: ROC AUC, then average precision; NaN where a class is absent.
    """
    for sample in range(len(weights)):
        true_positives = 0.0
        predicted_positives = 0.0
        earlier_true = 0.0
        earlier_false = 0.0
        roc_area = 0.0
        precision_sum = 0.0
        for rank in range(len(order)):
            weight = weights[sample, int(order[rank])]
            predicted_positives += weight
            true_positives += weight * int(positive[rank])
            if ends_tie[rank] and predicted_positives > 0:
                roc_area += (predicted_positives - true_positives - earlier_false) * (true_positives + earlier_true) / 2
                precision_sum += (true_positives - earlier_true) * true_positives / predicted_positives
                earlier_true = true_positives
                earlier_false = predicted_positives - true_positives
        defined = true_positives > 0 and predicted_positives > true_positives
        areas[sample, 0] = roc_area / (true_positives * (predicted_positives - true_positives)) if defined else np.nan
        areas[sample, 1] = precision_sum / true_positives if defined else np.nan
