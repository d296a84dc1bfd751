"""`evaluate` with a target: the scores, and the curves, slices and rivals beside them."""
