"""The `inspect` job: a profile of a table, or a description of a model file."""
