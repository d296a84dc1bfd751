"""The score to beat."""
