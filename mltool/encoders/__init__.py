"""Encoders: the preprocessing that turns typed columns into the matrix that an algorithm takes.

Each describes what it produces with `output_features`. Missing values are imputed in linear.py and points.py (by the
mean) and in neural.py (by the median); trees and the Bayes classifiers need no imputation. Target encoding is in
target_encoding.py, and boosting.py gathers the feature engineering: of strings, codes and formulas.
"""
