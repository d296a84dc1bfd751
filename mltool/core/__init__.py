"""What every layer uses: errors, array helpers and the expression language."""
