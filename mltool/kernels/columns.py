"""Columns of numbers into one matrix, in a single pass over them."""

import numpy as np


# pythran export standardize(float64[] list, float64[], float64[], float64[:,:] order(C))
def standardize(columns: list, centres: np.ndarray, scales: np.ndarray, matrix: np.ndarray) -> None:
    """A gap becomes 0, which is the centre."""
    for index in range(len(columns)):
        values, scaled = columns[index], matrix[index]
        centre, factor = centres[index], 1.0 / scales[index]
        for row in range(len(scaled)):
            value = (values[row] - centre) * factor
            scaled[row] = value if value == value else 0.0
