"""The model file: what it holds, and how it is written and checked."""
