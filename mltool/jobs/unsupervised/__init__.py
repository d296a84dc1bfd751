"""`train`, `evaluate` and `pca` for algorithms that take no target."""
