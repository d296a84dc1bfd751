"""Writes marks.csv: small, speckled pictures of four marks, each somewhere on 8 by 8 pixels."""

import random
from pathlib import Path

MARKS = {
    "cross": "#...# .#.#. ..#.. .#.#. #...#",
    "plus": "..#.. ..#.. ##### ..#.. ..#..",
    "ring": ".###. #...# #...# #...# .###.",
    "box": "##### #...# #...# #...# #####",
}
chance = random.Random(3)

lines = [",".join([*(f"p{index}" for index in range(64)), "mark"])]
for row in range(400):
    name, top, left = list(MARKS)[row % 4], chance.randint(0, 3), chance.randint(0, 3)
    drawn = [(y, x) for y, line in enumerate(MARKS[name].split()) for x, cell in enumerate(line) if cell == "#"]
    ink = {8 * (top + y) + left + x for y, x in drawn}
    lines.append(",".join([*(str(int((index in ink) != (chance.random() < 0.03))) for index in range(64)), name]))
Path(__file__).with_name("marks.csv").write_text("\n".join(lines) + "\n")
