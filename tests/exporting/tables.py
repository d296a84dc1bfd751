"""Tables that have every kind of column that exports."""

import numpy as np
import pandas as pd


def mixed_table(classes, rows=240, seed=0):
    """With another seed than 0, it also has missing values where that has none, and unseen categories."""
    random = np.random.default_rng(seed)
    seconds = random.integers(-2 * 10**8, 2 * 10**9, rows)
    table = pd.DataFrame(
        {
            "size": random.normal(size=rows).round(2),
            "age": np.where(random.random(rows) < 0.1, np.nan, random.integers(18, 80, rows)),
            "colour": random.choice(["red", "Red", "green", "blue", None], rows),
            "shop": [f"shop {number}" for number in random.geometric(0.06, rows)],
            "when": pd.to_datetime(seconds, unit="s"),
            "member": random.random(rows) < 0.5,
            "ticked": random.choice(["x", None], rows),
        }
    )
    y = 2 * table["size"] + table.age.fillna(30) / 20 + 2 * (table.colour == "green") + table.member
    y += table.when.dt.month / 4 + (table.shop < "shop 2") + table.ticked.isna() + random.normal(0, 0.5, rows)
    table["y"] = pd.qcut(y, classes, labels=["1st", "2nd", "3rd"][:classes]).astype(str) if classes else y
    if seed:
        table["member"] = table.member.astype(object)
        for column in ("size", "shop", "when", "member"):
            table.loc[random.random(rows) < 0.1, column] = None
        table.loc[:4, "colour"] = "mauve"
    return table


def assert_matches(model, rows, engine):
    check = model.export(check=rows, threads=1, **engine)["check"]
    assert (check["rows"], check["differing_rows"]) == (len(rows), 0)
    assert check["largest_difference"] < 1e-9
