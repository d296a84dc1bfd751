"""The parts of a network. Signals have the rows of a batch as their last axis, so that slices are contiguous."""
