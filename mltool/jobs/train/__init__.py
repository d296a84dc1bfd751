"""`train` with a target: the fit, its estimate on held-out rows, and the choices made on them."""
