"""The `policy` job: tabular reinforcement learning, in a maze or offline from a log of transitions."""
