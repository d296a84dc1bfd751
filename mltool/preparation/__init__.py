"""From a raw table to the dataset that a learner trains on."""
