"""`forecast`: from a table to series, from series to their future, and how well that would have worked."""
