"""`predict`: `job.py` finds the code for a kind of model, and writes what it gives."""
