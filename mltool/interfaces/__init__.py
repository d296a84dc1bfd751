"""The typed dataset, and the base class of each kind of algorithm."""
