"""Which rows give each other away: copies, the rows of one entity, and neighbours in time."""
