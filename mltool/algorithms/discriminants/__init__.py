"""Discriminant analysis: classifiers that model each class as one Gaussian or several."""
