"""Quantile binning: numbers to one-byte bins."""

import numpy as np


def count_cuts(sample: np.ndarray, max_repeats: int) -> tuple:
    """Return how often the sorted values rise, and their weight before the last rise.

    A run of one value weighs its length, up to `max_repeats`.
    """
    cuts = 0
    weight = 0
    start = 0
    for row in range(1, len(sample)):
        if sample[row] > sample[row - 1]:
            cuts = cuts + 1
            weight = weight + min(row - start, max_repeats)
            start = row
    return cuts, weight


# pythran export place_edges(float64[], int, float64[])
def place_edges(sorted_sample: np.ndarray, max_bins: int, quantiles: np.ndarray) -> np.ndarray:
    """Return rising bin edges: between all the distinct values if there are few, or else at the quantiles.

    sorted_sample: (rows,) rising values, none of them missing.
    quantiles: (max_bins - 1,) rising fractions of the sample, after each of which an edge is wanted.
    """
    max_repeats = max(
        1, len(sorted_sample) // max_bins
    )  # A very common value fills one bin, not as many as its frequency would.
    cuts, total = count_cuts(sorted_sample, max_repeats)
    edges = np.empty(max_bins)
    count = 0
    reached = 0
    weight = 0
    start = 0
    for row in range(1, len(sorted_sample)):
        below, above = sorted_sample[row - 1], sorted_sample[row]
        if above > below:
            weight = weight + min(row - start, max_repeats)
            start = row
            before = reached
            while reached < len(quantiles) and quantiles[reached] * total <= weight:
                reached += 1
            if cuts < max_bins or reached > before:
                middle = below / 2 + above / 2
                edges[count] = middle if middle < above else below
                count += 1
    return np.copy(edges[:count])


# pythran export assign_bins(float64[], float64[], uint8[])
def assign_bins(values: np.ndarray, edges: np.ndarray, bins: np.ndarray) -> None:
    """Find each value's bin by binary search.

    values: (rows,) NaN where missing.
    edges: (at most 254,) rising.
    bins: (rows,) written. Bin 0 is for missing values; bin b holds the values up to `edges[b - 1]`.
    """
    padded = np.full(256, np.inf)
    for index in range(len(edges)):
        padded[index] = edges[index]
    for row in range(len(values)):
        value = values[row]
        below = 0
        for halving in range(8):  # A fixed number of steps without branches, so that rows overlap in the CPU.
            step = 128 >> halving
            below += step * int(padded[below + step - 1] < value)
        bins[row] = (below + 1) * int(value == value)


# pythran export interleave(uint8[:,:] order(C), uint64[:,:] order(C))
def interleave(bins_by_feature: np.ndarray, packed_bins: np.ndarray) -> None:
    """Pack each row's bins, eight to a 64-bit word.

    bins_by_feature: (features, rows).
    packed_bins: (rows, ceil(features / 8)) written; must come zeroed.
    """
    for start in range(0, bins_by_feature.shape[1], 1024):
        for feature in range(bins_by_feature.shape[0]):
            shift = np.uint64(8 * (feature % 8))
            for row in range(start, min(start + 1024, bins_by_feature.shape[1])):
                packed_bins[row, feature // 8] |= np.uint64(bins_by_feature[feature, row]) << shift
