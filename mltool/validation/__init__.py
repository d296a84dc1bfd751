"""Splits, folds, metrics and intervals: pure functions of arrays."""
