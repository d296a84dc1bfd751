"""The algorithms, in a folder for each family, and what they share: the registry, fitting, losses and tuning."""
