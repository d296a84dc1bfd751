"""Frequent itemsets, and the association rules that they give."""
