"""Reading, column typing and writing: the only code that knows file formats."""
