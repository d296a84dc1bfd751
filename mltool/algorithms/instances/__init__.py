"""Instance-based learners: they predict from the stored rows or prototypes that are nearest to a new row."""
