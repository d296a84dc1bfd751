"""Forecasters: the history of some series in, their future with a band out."""
