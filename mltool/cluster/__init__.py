"""Distributed execution on Dask, for the `scheduler` option. No other code imports Dask."""
