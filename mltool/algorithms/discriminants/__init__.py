"""Classifiers that model each class as a cloud of rows, and ask which cloud a row came from."""
