"""The layout of a growing tree, which the row kernels and the split kernels share.

A node is a row of integers. Its sums are integers too, so they are the same in any order of addition.
"""

import numpy as np

GRADIENT = 0
MASS = 1  # The hessian sum in the high bits, the row count in the low bits.
FEATURE = 2  # This and the next three describe the node's best split.
BIN = 3
LEFT_GRADIENT = 4
LEFT_MASS = 5
LEFT = 6  # The left child, which the right one follows; 0 in a leaf.
SMALLER = 7  # The child with fewer rows.
SLOT = 8  # Which histogram is this node's.
FIELDS = 9

# Where a trained split sends a gap; 0 is right.
GAPS_LEFT = 1
GAPS_BOTH = 2  # Training met no gap in the column, so both branches count, weighted by their rows.


def deal(row: int, left: int, rows: np.ndarray, front: int, back: int) -> tuple:
    """Put a row at the front of the free stretch or at its back. Writing both saves a branch."""
    rows[front], rows[back] = row, row
    return front + left, back + left - 1
