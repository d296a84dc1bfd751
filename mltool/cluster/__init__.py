"""`--scheduler`: a run's work on Dask. The only code that imports it."""
