"""Tabular reinforcement learning: agents that learn a policy from rewards."""
