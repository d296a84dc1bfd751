"""Encoders turn typed columns into the matrix that an algorithm wants. They do its preprocessing."""
