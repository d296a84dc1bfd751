"""Data drift: whether new rows differ from those that trained a model."""
