"""Decision trees: the single-tree learners, and the representation and growers that ensembles share."""
