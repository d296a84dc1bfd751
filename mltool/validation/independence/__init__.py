"""Detecting rows that are not independent, and would leak across a split: duplicates, entities and time series."""
