"""From the cells of one column to numbers, dates, categories or words."""
