"""Writes churn.csv: imaginary subscribers, whose chance of leaving follows the formula below."""

import csv
from pathlib import Path

import numpy as np

ROWS = 2000
PLANS = {"basic": (9, 0.7), "family": (19, -0.3), "premium": (32, -0.8)}  # Fee, and effect on leaving.
TOPICS = ["the invoice", "my password", "the app", "a delivery", "the new price", "an upgrade"]
MOODS = {"thanks for the help with": -0.8, "a quick question about": 0, "still waiting to hear about": 1.4}

random = np.random.default_rng(7)
with Path(__file__).with_name("churn.csv").open("w", newline="") as file:
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(["customer_id", "joined", "plan", "region", "fee", "logins", "tickets", "last_message", "churn"])
    for row in range(ROWS):
        plan, mood, days = random.choice(list(PLANS)), random.choice(list(MOODS)), random.integers(1400)
        logins, tickets = int(random.gamma(2, 6)), random.poisson(1.2)
        fee = PLANS[plan][0] * random.uniform(0.8, 1.3)
        message = f"{mood} {random.choice(TOPICS)}, order {random.integers(1000, 9999)}" if tickets else ""
        risk = PLANS[plan][1] + days / 600 - logins / 7 + 1.6 * (tickets > 2) + MOODS[mood] * (tickets > 0) - 1.2
        writer.writerow(
            [
                f"C{10_000 + row}",
                np.datetime64("2022-01-01") + days,
                plan,
                random.choice(["north", "south", "east", "west"]),
                f"${fee:.2f}",
                "N/A" if random.random() < 0.04 else logins,
                tickets,
                message,
                "yes" if risk + 0.8 * random.logistic() > 0 else "no",
            ]
        )
