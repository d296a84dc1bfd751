"""Preprocessing: from a raw table to the dataset that a learner trains on. Start at `supervised.prepare`.

Columns are selected and typed here. Imputation, scaling and target encoding come later, in `encoders/`, which are
fitted to each fold's training rows alone.
"""
