"""`drift`: test new rows for data drift, against the profile of a model's training rows."""
