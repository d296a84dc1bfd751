"""The command line's workflows for Python callers, with DataFrames in and out."""
