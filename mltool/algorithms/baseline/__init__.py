"""The baseline, whose score every model has to beat."""
