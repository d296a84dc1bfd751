"""`evolve`: a file for each kind of problem, and `job.py`, which searches any of them."""
