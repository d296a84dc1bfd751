"""`evaluate`: score a saved model on a table, compare it with an older one, and promote it. Start at `job.py`."""
