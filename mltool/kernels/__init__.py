"""Hot loops in plain Python, compiled by Pythran at install. They check no bounds: callers do."""
