"""Numbers to one-byte bins."""

import numpy as np


def count_cuts(sample: np.ndarray, cap: int) -> tuple:
    """How often the value rises, and the mass before the last rise. A run of one value weighs at most `cap`."""
    cuts, mass, start = 0, 0, 0
    for row in range(1, len(sample)):
        if sample[row] > sample[row - 1]:
            cuts, mass, start = cuts + 1, mass + min(row - start, cap), row
    return cuts, mass


# pythran export place_edges(float64[], int, float64[])
def place_edges(sample: np.ndarray, bins: int, shares: np.ndarray) -> np.ndarray:
    """Between all the sorted values if there are few, or else where each of the `shares` of them is reached."""
    cap = max(1, len(sample) // bins)  # A very common value fills one bin, not the many that its share would.
    cuts, total = count_cuts(sample, cap)
    edges = np.empty(bins)
    count, reached, mass, start = 0, 0, 0, 0
    for row in range(1, len(sample)):
        below, above = sample[row - 1], sample[row]
        if above > below:
            mass, start, before = mass + min(row - start, cap), row, reached
            while reached < len(shares) and shares[reached] * total <= mass:
                reached += 1
            if cuts < bins or reached > before:
                middle = below / 2 + above / 2
                edges[count] = middle if middle < above else below
                count += 1
    return np.copy(edges[:count])


# pythran export assign_bins(float64[], float64[], uint8[])
def assign_bins(values: np.ndarray, edges: np.ndarray, bins: np.ndarray) -> None:
    """Bin 0 is for gaps; bin b holds the values up to edges[b - 1]. There are at most 254 edges."""
    padded = np.full(256, np.inf)
    for index in range(len(edges)):
        padded[index] = edges[index]
    for row in range(len(values)):
        value, below = values[row], 0
        for level in range(8):  # A fixed number of steps without branches, so that rows overlap in the CPU.
            step = 128 >> level
            below += step * int(padded[below + step - 1] < value)
        bins[row] = (below + 1) * int(value == value)


# pythran export interleave(uint8[:,:] order(C), uint64[:,:] order(C))
def interleave(columns: np.ndarray, words: np.ndarray) -> None:
    """Pack each row's bins, eight to a word, into zeroed `words`."""
    for start in range(0, columns.shape[1], 1024):
        for feature in range(columns.shape[0]):
            shift = np.uint64(8 * (feature % 8))
            for row in range(start, min(start + 1024, columns.shape[1])):
                words[row, feature // 8] |= np.uint64(columns[feature, row]) << shift
