"""Classifiers that also learn from rows with no label."""
