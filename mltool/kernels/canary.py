"""Shows whether the kernels were compiled, and compiled with the passes that setup.py allows."""

import numpy as np


# pythran export read_then_write(int64[:,:] order(C))
def read_then_write(matrix: np.ndarray) -> int:
    """Return a value that was read before it was overwritten. Pythran's forward substitution would return the new.

    matrix: (1, 1) or larger, updated: its first entry becomes 100.
    """
    row = matrix[0]
    old = row[0]
    matrix[0, 0] = 100
    return old
