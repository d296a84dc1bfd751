"""`predict`: apply a saved model of any kind to new rows. Start at `job.py`."""
