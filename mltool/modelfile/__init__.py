"""The model file: its format, versions and kinds."""
