"""Numbers to one-byte bins."""

import numpy as np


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
