"""Writes baskets.csv: imaginary shopping trips, each for a meal or two and some odds and ends."""

from pathlib import Path

import numpy as np

BASKETS = 1500
# How often a trip is for each meal, and how likely it then is to buy each item.
MEALS = [
    (0.25, {"bread": 0.9, "butter": 0.6, "whole milk": 0.7, "jam": 0.35}),
    (0.15, {"pasta": 0.9, "tomatoes": 0.75, "parmesan": 0.5, "basil": 0.3}),
    (0.12, {"beer": 0.85, "crisps": 0.7, "peanuts": 0.3}),
    (0.10, {"flour": 0.9, "sugar": 0.7, "eggs": 0.8, "butter": 0.5}),
    (0.20, {"coffee": 0.9, "whole milk": 0.5, "biscuits": 0.4}),
]
ODDS_AND_ENDS = ["apples", "bananas", "bread", "eggs", "onions", "orange juice", "rice", "soap", "tea", "yogurt"]

random, lines = np.random.default_rng(0), []
for _ in range(BASKETS):
    meals = [items for share, items in MEALS if random.random() < share]
    basket = {item for items in meals for item, chance in items.items() if random.random() < chance}
    basket |= set(random.choice(ODDS_AND_ENDS, random.integers(1, 4)))
    lines.append(",".join(random.permutation(sorted(basket))) + "\n")
Path(__file__).with_name("baskets.csv").write_text("".join(lines))
