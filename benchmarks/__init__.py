"""Whole-process comparisons with other tools. Run `make benchmark`; docs/benchmarks.md has the method."""
