"""Neural networks: one layer stack, one training loop, and a file for each kind of network."""
