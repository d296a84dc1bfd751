"""A time column as a regular sequence: its calendar, its step, and how to spell the times that follow."""
