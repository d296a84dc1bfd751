"""`rules`: from a table to baskets, from baskets to rules, and from saved rules to suggestions."""
