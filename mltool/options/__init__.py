"""Each job's options, declared once. Its command, its Python function, its config file and its help come from that.

Nothing here imports NumPy, so that help starts at once.
"""
