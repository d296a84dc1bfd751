"""Customers and their orders, and their features by brute force."""

import numpy as np
import pandas as pd

START = pd.Timestamp("2023-01-01")
DAY = pd.Timedelta(days=1)
JOIN = "orders=orders.csv,key=customer,time=at"


def shop(seed=0, customers=60, orders=600, cutoffs=1, unit="h"):
    """Rows with cutoffs of their own, and orders on both sides of those, with ties, returns and missing values."""
    random = np.random.default_rng(seed)

    def moments(count, first, last, unit):
        steps = DAY // pd.Timedelta(1, unit)
        return START + pd.to_timedelta(random.integers(first * steps, last * steps, count), unit)

    def with_gaps(values):
        return pd.Series(values).mask(random.random(orders) < 0.1)

    keys = [f"K{number:03}" for number in range(customers + 3)]
    rows = pd.DataFrame({"customer": keys[:customers] * cutoffs, "cutoff": moments(customers * cutoffs, 150, 200, "h")})
    rows["y"] = random.normal(size=len(rows)).round(3)
    events = pd.DataFrame(
        {
            "customer": with_gaps(random.choice(keys[2:], orders)),
            "at": moments(orders, 0, 220, unit),
            "amount": with_gaps(random.normal(30, 25, orders).round(2)),
            "kind": with_gaps(random.choice(["books", "garden", "toys"], orders)),
        }
    )
    if unit == "h":  # Some fall exactly on a cutoff, and on the start of a window.
        tied = rows.sample(min(orders, len(rows)) // 2, random_state=seed)
        events.loc[: len(tied) - 1, "customer"] = tied.customer.to_numpy()
        events.loc[: len(tied) - 1, "at"] = (tied.cutoff - 30 * DAY * (np.arange(len(tied)) % 2)).to_numpy()
    return rows, events


def write_shop(**options):
    rows, events = shop(**options)
    rows.to_csv("rows.csv", index=False)
    events.to_csv("orders.csv", index=False)
    return rows, events


def brute_force(name, events, cutoff, has_dates_only):
    """The feature of this name, from one customer's events in the order of the file."""
    *column, statistic = name.split(".")[1:]
    if cutoff is not None:
        over = events["at"] + int(has_dates_only) * (DAY - pd.Timedelta(1, "us"))
        is_counted = over < cutoff
        if (window := statistic.rpartition("_")[2])[0].isdigit():
            statistic = statistic.rpartition("_")[0]
            is_counted &= over >= cutoff - pd.Timedelta(window.replace("d", "D"))
        events = events[is_counted].sort_values("at", kind="stable")
    if statistic == "count":
        return len(events)
    if not column:
        times = events["at"]
        return {
            "active_days": times.dt.date.nunique,
            "days_since_last": lambda: (cutoff - times.max()) / DAY,
            "days_since_first": lambda: (cutoff - times.min()) / DAY,
            "days_between": lambda: (times.drop_duplicates().diff() / DAY).mean(),
        }[statistic]()
    values = events[column[0]]
    if statistic.startswith("share_"):
        return (values < 0 if statistic == "share_negative" else values == statistic.removeprefix("share_")).mean()
    if statistic in ("last", "commonest"):
        found = list(values.dropna() if statistic == "last" else values.mode()[:1])
        return found[-1] if found else np.nan
    return values.agg("nunique" if statistic == "distinct" else statistic)
