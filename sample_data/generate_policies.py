"""Writes policies.csv: imaginary motor policies, whose claims for each year of cover follow the formula below."""

import csv
from pathlib import Path

import numpy as np

ROWS = 3000
AREAS = {"rural": 0.7, "town": 1.0, "city": 1.6}  # The factor on the rate of claims.

random = np.random.default_rng(5)
with Path(__file__).with_name("policies.csv").open("w", newline="") as file:
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(["policy_id", "area", "fuel", "driver_age", "power", "years", "claims", "cost"])
    for row in range(ROWS):
        area = random.choice(list(AREAS), p=[0.25, 0.45, 0.3])
        fuel = random.choice(["petrol", "diesel"], p=[0.6, 0.4])
        driver_age = random.integers(18, 80)
        power = random.integers(4, 13)
        years = round(min(random.uniform(0.05, 1.6), 1), 2)
        rate = 0.14 * AREAS[area] * (1 + 2.5 * np.exp((18 - driver_age) / 8)) * 1.12 ** (power - 7)
        claims = random.poisson(rate * years)
        cost = round(random.gamma(1.5, 150 * power, claims).sum())
        writer.writerow([f"P{50_000 + row}", area, fuel, driver_age, power, years, claims, cost])
