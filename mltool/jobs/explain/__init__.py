"""`explain`: the feature importance and partial dependence of a supervised model. Start at `job.py`."""
