"""Learners that put rows into groups."""
