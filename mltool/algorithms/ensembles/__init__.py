"""Ensembles: boosting, forests, bagging, stacking, weighted averages, and `auto`, which selects its own members."""
