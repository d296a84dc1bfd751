"""The layers of a network. Activations have the rows of a batch as their last axis, so slices are contiguous."""
