"""Writes offers.csv: a shop tries offers at random on imaginary customers, month by month."""

import random
from pathlib import Path

STATES = ["lapsed", "occasional", "regular", "loyal"]
SPEND = [0, 10, 25, 45]
# Each offer's cost, and for each state the chances of moving down and up.
OFFERS = {
    "nothing": (0, [(0.4, 0.05), (0.3, 0.1), (0.2, 0.1), (0.1, 0)]),
    "newsletter": (1, [(0.4, 0.05), (0.25, 0.15), (0.1, 0.25), (0.15, 0)]),
    "voucher": (15, [(0.1, 0.6), (0.1, 0.5), (0.15, 0.15), (0.1, 0)]),
}

random.seed(0)
lines = ["state,action,reward,next_state,done"]
while len(lines) <= 2000:
    level = 1
    for _ in range(24):
        offer = random.choice(list(OFFERS))
        cost, chances = OFFERS[offer]
        down, up = chances[level]
        after = level + random.choices([-1, 1, 0], [down, up, 1 - down - up])[0]
        reward = round(SPEND[level] * random.uniform(0.5, 1.5) - cost, 2)
        lines.append(f"{STATES[level]},{offer},{reward},{'gone' if after < 0 else STATES[after]},{int(after < 0)}")
        if (level := after) < 0:
            break
Path(__file__).with_name("offers.csv").write_text("\n".join(lines[:2001]) + "\n")
