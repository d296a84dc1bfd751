"""Single passes over columns of numbers, where NumPy would take several calls for each column."""

import numpy as np


# pythran export extent(float64[])
def extent(values: np.ndarray) -> tuple:
    """The least and the greatest value, gaps aside. With no values, the least is above the greatest."""
    low, high = np.inf, -np.inf
    for row in range(len(values)):
        low = values[row] if values[row] < low else low
        high = values[row] if values[row] > high else high
    return low, high


# pythran export standardize(float64[] list, float64[], float64[], float64[:,:] order(C))
def standardize(columns: list, centres: np.ndarray, scales: np.ndarray, matrix: np.ndarray) -> None:
    """A gap becomes 0, which is the centre."""
    for index in range(len(columns)):
        values, scaled = columns[index], matrix[index]
        centre, factor = centres[index], 1.0 / scales[index]
        for row in range(len(scaled)):
            value = (values[row] - centre) * factor
            scaled[row] = value if value == value else 0.0
