"""Agents that learn what to do from rewards and penalties."""
