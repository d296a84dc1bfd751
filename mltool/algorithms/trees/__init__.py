"""The tree representation, and the grower that ensembles share."""
