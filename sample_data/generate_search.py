"""Writes items.csv and cities.csv, the made-up problems that `evolve` is shown on."""

import random
from pathlib import Path

chance, folder = random.Random(5), Path(__file__).parent

items = ["item,kind,weight,value"]
for number in range(1, 41):
    kind, weight = chance.choice(["food", "tool", "clothes"]), chance.randint(1, 15)
    items.append(f"{kind}-{number},{kind},{weight},{5 * weight + chance.randint(1, 40)}")
(folder / "items.csv").write_text("\n".join(items) + "\n")

stops = [f"S{number},{chance.uniform(0, 100):.1f},{chance.uniform(0, 100):.1f}" for number in range(1, 61)]
(folder / "cities.csv").write_text("\n".join(["stop,x,y", *stops]) + "\n")
