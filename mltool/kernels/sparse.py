"""Products with a sparse matrix of zeros and ones, such as one-hot features.

starts: (rows + 1,) where each row starts in `ids`.
ids: (entries,) the columns that hold a one.
"""

import numpy as np


# pythran export add_product(int64[], int32[], float64[:,:] order(C), float64[:,:] order(C))
def add_product(starts: np.ndarray, ids: np.ndarray, weights: np.ndarray, scores: np.ndarray) -> None:
    """Do `scores += weights @ matrix.T`.

    starts, ids: the matrix.
    weights: (outputs, columns).
    scores: (outputs, rows) updated.
    """
    for output in range(len(scores)):
        for row in range(len(starts) - 1):
            total = 0.0
            for entry in range(int(starts[row]), int(starts[row + 1])):
                total += weights[output, int(ids[entry])]
            scores[output, row] += total


# pythran export add_transposed_product(int64[], int32[], float64[:,:] order(C), float64[:,:] order(C))
def add_transposed_product(starts: np.ndarray, ids: np.ndarray, values: np.ndarray, sums: np.ndarray) -> None:
    """Do `sums += values @ matrix`.

    starts, ids: the matrix.
    values: (outputs, rows).
    sums: (outputs, columns) updated.
    """
    for output in range(len(values)):
        for row in range(len(starts) - 1):
            value = values[output, row]
            for entry in range(int(starts[row]), int(starts[row + 1])):
                sums[output, int(ids[entry])] += value


# pythran export add_gram(int64[], int32[], float64[], float64[:,:] order(C))
def add_gram(starts: np.ndarray, ids: np.ndarray, weights: np.ndarray, gram: np.ndarray) -> None:
    """Do `gram += matrix.T @ diag(weights) @ matrix`.

    starts, ids: the matrix.
    weights: (rows,).
    gram: (columns, columns) updated.
    """
    for row in range(len(starts) - 1):
        for first in range(int(starts[row]), int(starts[row + 1])):
            for second in range(int(starts[row]), int(starts[row + 1])):
                gram[int(ids[first]), int(ids[second])] += weights[row]


# pythran export append_columns(int64[], int32[], int, int64[], int32[])
def append_columns(
    starts: np.ndarray, ids: np.ndarray, first_column: int, ends: np.ndarray, joined: np.ndarray
) -> None:
    """Copy the matrix into a wider one, whose rows have room for it, from `first_column` on.

    starts, ids: the matrix.
    ends: (rows,) updated: where the next entry of each row goes in `joined`.
    joined: (entries,) written: the wider matrix's `ids`.
    """
    for row in range(len(ends)):
        for entry in range(int(starts[row]), int(starts[row + 1])):
            joined[int(ends[row])] = first_column + int(ids[entry])
            ends[row] += 1
