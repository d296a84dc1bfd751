"""Standardising numeric columns into one matrix, in a single pass over them."""

import numpy as np


# pythran export standardize(float64[] list, float64[], float64[], float64[:,:] order(C))
def standardize(columns: list, centres: np.ndarray, scales: np.ndarray, matrix: np.ndarray) -> None:
    """Centre and scale each column. A missing value becomes 0, which imputes the centre.

    columns: a list of (rows,) arrays, NaN where missing.
    centres, scales: (columns,).
    matrix: (columns, rows) written.
    """
    for index in range(len(columns)):
        values = columns[index]
        scaled = matrix[index]
        centre = centres[index]
        factor = 1.0 / scales[index]
        for row in range(len(scaled)):
            value = (values[row] - centre) * factor
            scaled[row] = value if value == value else 0.0
