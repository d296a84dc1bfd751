"""Writes orders.csv: imaginary customers buy at rates of their own, until they drift away."""

import random
from datetime import date, timedelta
from pathlib import Path

DAYS = 731
PRICES = {"books": 18, "garden": 45, "kitchen": 30, "toys": 22}

random.seed(0)
orders = []
for customer in range(1001, 1501):
    favourite = random.choice(list(PRICES))
    days_between = random.uniform(20, 90)
    day = random.uniform(0, DAYS - 60)
    while day < DAYS:
        category = favourite if random.random() < 0.6 else random.choice(list(PRICES))
        amount = PRICES[category] * random.lognormvariate(0, 0.5)
        is_return = random.random() < 0.06
        orders.append((int(day), customer, category, -amount if is_return else amount))
        if random.random() < (0.4 if is_return else 0.15 if favourite == "toys" else 0.05):
            break
        day += random.expovariate(1 / days_between)

lines = ["customer_id,date,order_id,category,amount"]
for number, (day, customer, category, amount) in enumerate(sorted(orders), 50001):
    lines.append(f"C{customer},{date(2023, 1, 1) + timedelta(day)},{number},{category},{amount:.2f}")
Path(__file__).with_name("orders.csv").write_text("\n".join(lines) + "\n")
