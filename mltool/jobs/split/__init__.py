"""The `split` job: training, validation and test files, or folds, without leakage between them."""
