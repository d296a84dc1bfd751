"""The rows of the array that holds a support vector machine's dual problem, with a column for each point."""

BETA = 0  # The dual coefficient.
LOWER_BOUND = 1  # This and the next bound the beta.
UPPER_BOUND = 2
RESIDUAL = 3  # The target less `gram @ betas`.
RISE = 4  # Added to the residual, the gain from raising the beta. Infinite at a bound, as FALL is.
FALL = 5  # Added to the residual, the loss from lowering it.
DIAGONAL = 6  # Of the Gram matrix.
