"""Scoring a model's predictions: metrics, confidence intervals, verdicts and requirements."""
