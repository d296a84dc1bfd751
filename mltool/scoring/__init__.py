"""A model's predictions held against the truth: metrics, intervals, verdicts and gates."""
