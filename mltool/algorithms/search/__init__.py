"""Evolutionary and swarm searches, and the one loop that drives them."""
