"""Splits, cross-validation folds, metrics, intervals and statistical tests: pure functions of arrays."""
