"""Products with a matrix of zeros and ones, whose row `i` has ones at `ids[starts[i] : starts[i + 1]]`."""

import numpy as np


# pythran export add_product(int64[], int32[], float64[:,:] order(C), float64[:,:] order(C))
def add_product(starts: np.ndarray, ids: np.ndarray, weights: np.ndarray, scores: np.ndarray) -> None:
    """scores += weights @ matrix.T"""
    for output in range(len(scores)):
        for row in range(len(starts) - 1):
            total = 0.0
            for entry in range(int(starts[row]), int(starts[row + 1])):
                total += weights[output, int(ids[entry])]
            scores[output, row] += total


# pythran export add_transposed_product(int64[], int32[], float64[:,:] order(C), float64[:,:] order(C))
def add_transposed_product(starts: np.ndarray, ids: np.ndarray, values: np.ndarray, sums: np.ndarray) -> None:
    """sums += values @ matrix"""
    for output in range(len(values)):
        for row in range(len(starts) - 1):
            value = values[output, row]
            for entry in range(int(starts[row]), int(starts[row + 1])):
                sums[output, int(ids[entry])] += value


# pythran export add_gram(int64[], int32[], float64[], float64[:,:] order(C))
def add_gram(starts: np.ndarray, ids: np.ndarray, weights: np.ndarray, gram: np.ndarray) -> None:
    """gram += matrix.T @ diag(weights) @ matrix"""
    for row in range(len(starts) - 1):
        for first in range(int(starts[row]), int(starts[row + 1])):
            for second in range(int(starts[row]), int(starts[row + 1])):
                gram[int(ids[first]), int(ids[second])] += weights[row]
