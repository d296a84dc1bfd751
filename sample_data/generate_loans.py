"""Writes loans.csv: imaginary loans, whose chance of default follows the formula below."""

import csv
from pathlib import Path

import numpy as np

ROWS = 2000
HOMES = {"own": -0.6, "mortgage": -0.2, "rent": 0.5}  # The effect on default.

random = np.random.default_rng(3)
with Path(__file__).with_name("loans.csv").open("w", newline="") as file:
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(["loan_id", "region", "home", "age", "income", "amount", "late_payments", "default"])
    for row in range(ROWS):
        home = random.choice(list(HOMES))
        age = random.integers(19, 75)
        income = round(random.lognormal(10.6, 0.45), -2)
        amount = round(random.lognormal(9.1, 0.6), -2)
        late_payments = random.poisson(0.6)
        risk = HOMES[home] + 1.4 * np.log(amount / income) + 0.9 * min(late_payments, 3) + 0.9 * (age < 27) - 0.6
        writer.writerow(
            [
                f"L{20_000 + row}",
                random.choice(["north", "south", "east", "west", "islands"], p=[0.3, 0.27, 0.22, 0.2, 0.01]),
                home,
                age,
                "N/A" if random.random() < 0.05 else f"${income:,.0f}",
                f"${amount:,.0f}",
                late_payments,
                "yes" if risk + random.logistic() > 0 else "no",
            ]
        )
