"""What is in a table, or in a model file."""
