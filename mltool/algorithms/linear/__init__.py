"""Linear models: least squares, its penalised forms, and linear classifiers."""
