"""A table of ordinary rows for anomaly detectors, with skew, categories, and two pairs of columns that go together."""

import numpy as np
import pandas as pd


def orders(rows, seed=0, noise_columns=0):
    random = np.random.default_rng(seed)
    height = random.normal(170, 10, rows)
    country = random.integers(3, size=rows)
    noise = pd.DataFrame(random.normal(size=(rows, noise_columns))).add_prefix("noise")
    return noise.assign(
        amount=random.uniform(50, 150, rows),
        fee=random.lognormal(4, 1, rows),
        height=height,
        weight=height - 100 + random.normal(0, 3, rows),
        pay=random.choice(["card", "cash", "wire"], rows, p=[0.65, 0.3, 0.05]),
        country=np.array(["fr", "us", "jp"])[country],
        currency=np.array(["eur", "usd", "yen"])[country],
    )
