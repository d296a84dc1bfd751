"""Dimensionality reduction: learners that give each row an embedding of a few coordinates."""
