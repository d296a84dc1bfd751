"""The `rules` job: market basket analysis, from a table to frequent itemsets, association rules and recommendations."""
