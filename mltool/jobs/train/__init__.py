"""`train`: fit a model to every row, score it on held-out rows, and save it. Start at `job.py`."""
