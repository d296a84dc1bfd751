"""The layout of a gradient boosting tree while it grows, which the row kernels and the split kernels share.

A node is a row of integers. Its gradient and hessian sums are quantized to integers too, so they are the same in
any order of addition.
"""

import numpy as np

# The fields of a node.
GRADIENT = 0  # The sum over its rows.
HESSIAN_AND_COUNT = 1  # The hessian sum in the high bits, the row count in the low bits.
FEATURE = 2  # This and the next three describe the node's best split.
BIN = 3  # The last bin that goes left.
LEFT_GRADIENT = 4
LEFT_HESSIAN_AND_COUNT = 5
LEFT = 6  # The left child, which the right one follows; 0 in a leaf.
SMALLER_CHILD = 7  # The child with fewer rows.
HISTOGRAM_INDEX = 8  # Which histogram is this node's.
NODE_FIELDS = 9

# Where a trained split sends a missing value; 0 is right.
MISSING_LEFT = 1
MISSING_BOTH = 2  # Training met none in the feature, so both branches count, weighted by their rows.


def place_row(row: int, goes_left: int, rows: np.ndarray, front: int, back: int) -> tuple:
    """Do one step of a partition, and return the new ends of the free part of `rows`.

    The row goes to `front` if `goes_left` is 1, and to `back` if it is 0. Writing both saves a branch.
    """
    rows[front] = row
    rows[back] = row
    return front + goes_left, back + goes_left - 1
