"""Features from related tables: lookups joined as they are, and events summarised up to each row's cutoff."""
