"""Writes sales.csv, the daily sales of three made-up shops that `forecast` is shown on."""

import math
import random
from datetime import date, timedelta
from pathlib import Path

chance, end = random.Random(10), date(2025, 6, 30)
# Each shop's days of history, first level, growth a day, and pattern from Monday to Sunday.
SHOPS = {
    "harbour": (300, 120, 0.15, [0.8, 0.8, 0.9, 0.9, 1.1, 1.4, 1.1]),
    "market": (300, 200, -0.05, [1.0, 0.9, 1.3, 0.9, 1.0, 1.5, 0.4]),
    "station": (120, 60, 0.3, [1.2, 1.2, 1.2, 1.2, 1.3, 0.5, 0.4]),
}

lines = ["day,store,units"]
for shop, (days, level, growth, week) in SHOPS.items():
    mood = 0.0
    for number in range(days):
        day, mood = end - timedelta(days - 1 - number), 0.9 * mood + chance.gauss(0, 0.02)
        units = (level + growth * number) * week[day.weekday()] * math.exp(mood + chance.gauss(0, 0.06))
        lines.append(f"{day},{shop},{units:.0f}")
Path(__file__).with_name("sales.csv").write_text("\n".join(lines) + "\n")
