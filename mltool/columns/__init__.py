"""What a table's columns are to a model: the stored schema, the target, and identifiers."""
