"""`split`."""
