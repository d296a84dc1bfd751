"""The sums behind the metrics. Each row of `weights` is one bootstrap sample of the table."""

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


# pythran export rank_statistics(float64[:,:] order(C), int64[], bool[], bool[], float64[], float64[:,:] order(C))
def rank_statistics(
    weights: np.ndarray,
    order: np.ndarray,
    positive: np.ndarray,
    ends_tie: np.ndarray,
    prevalences: np.ndarray,
    results: np.ndarray,
) -> None:
    """Find each sample's area under the ROC curve, average precision and Kolmogorov-Smirnov statistic.

    weights: (samples, rows).
    order: (rows,) the rows from the highest score down.
    positive: (rows,) in that order, whether each is of the positive class.
    ends_tie: (rows,) in that order, whether each is the last with its score.
    prevalences: (samples,) the positive class's share of the weight.
    results: (samples, 3) written: the three statistics; NaN where a class is absent.
    """
    for sample in range(len(weights)):
        true_positives = 0.0
        predicted_positives = 0.0
        earlier_true = 0.0
        earlier_false = 0.0
        roc_area = 0.0
        precision_sum = 0.0
        prevalence = prevalences[sample]
        most_above_chance = 0.0
        for rank in range(len(order)):
            weight = weights[sample, int(order[rank])]
            predicted_positives += weight
            true_positives += weight * int(positive[rank])
            if ends_tie[rank] and predicted_positives > 0:
                roc_area += (predicted_positives - true_positives - earlier_false) * (true_positives + earlier_true) / 2
                precision_sum += (true_positives - earlier_true) * true_positives / predicted_positives
                above_chance = true_positives - prevalence * predicted_positives
                most_above_chance = above_chance if above_chance > most_above_chance else most_above_chance
                earlier_true = true_positives
                earlier_false = predicted_positives - true_positives
        pairs = true_positives * (predicted_positives - true_positives)
        results[sample, 0] = roc_area / pairs if pairs > 0 else np.nan
        results[sample, 1] = precision_sum / true_positives if pairs > 0 else np.nan
        results[sample, 2] = most_above_chance * predicted_positives / pairs if pairs > 0 else np.nan


# pythran export lorenz_curve(
#     float64[:,:] order(C), int64[], float64[], bool[], float64[:,:] order(C), float64[:,:] order(C), float64[])
def lorenz_curve(
    weights: np.ndarray,
    order: np.ndarray,
    values: np.ndarray,
    ends_tie: np.ndarray,
    cuts: np.ndarray,
    heights: np.ndarray,
    areas: np.ndarray,
) -> None:
    """Follow the weighted sum of the values against the sum of the weights, in a straight line across each tie.

    weights: (samples, rows).
    order: (rows,) the rows from the highest score down.
    values: (rows,) in that order.
    ends_tie: (rows,) in that order, whether each is the last with its score.
    cuts: (samples, cuts) rising sums of weights.
    heights: (samples, cuts) written: the sum of the values at each cut.
    areas: (samples,) written: the area between the curve and its diagonal.
    """
    for sample in range(len(weights)):
        width = 0.0
        height = 0.0
        earlier_width = 0.0
        earlier_height = 0.0
        area = 0.0
        cut = 0
        for rank in range(len(order)):
            weight = weights[sample, int(order[rank])]
            width += weight
            height += weight * values[rank]
            if ends_tie[rank]:
                while cut < cuts.shape[1] and cuts[sample, cut] < width:
                    fraction = (cuts[sample, cut] - earlier_width) / (width - earlier_width)
                    heights[sample, cut] = earlier_height + fraction * (height - earlier_height)
                    cut += 1
                area += (width - earlier_width) * (height + earlier_height) / 2
                earlier_width = width
                earlier_height = height
        for last in range(cut, cuts.shape[1]):
            heights[sample, last] = height
        areas[sample] = area - width * height / 2
