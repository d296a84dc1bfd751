"""The `evolve` job: black-box optimisation. Each kind of problem has a module, and `job.py` searches any of them."""
