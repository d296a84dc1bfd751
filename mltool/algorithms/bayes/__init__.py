"""Classifiers that learn what the rows of each class look like, and turn that round by Bayes' rule."""
