"""The registry, the one way to fit a learner, and a folder per family."""
