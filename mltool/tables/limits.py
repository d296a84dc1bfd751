"""Stated limits, all far above real use. docs/input.md lists them."""

MAX_COLUMNS = 100_000
MAX_ROW_BYTES = 64 << 20
MAX_CATEGORIES = 1_000_000
MAX_CLASSES = 1000
MAX_WORDS = 50_000
MAX_MAZE_CELLS = 500_000
MAX_MAGNITUDE = 1e100  # Squares and sums of anything smaller stay finite.
