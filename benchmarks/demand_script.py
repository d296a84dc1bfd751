"""The script that a demand planner would write: one LightGBM model on lags and the calendar."""

import lightgbm
import pandas as pd

WEEK = pd.Timedelta(days=7)


def forecast_next_week(table: pd.DataFrame, cut: pd.Timestamp, known: list[str]) -> pd.Series:
    """Fit on the rows before the cut, and forecast the week from it. The table has `series`, `time` and `y`."""
    times = table.time.dt
    week = int(table.time.drop_duplicates().between(cut - WEEK, cut, inclusive="left").sum())
    history = table.y.where(table.time < cut).groupby(table.series)
    features = pd.DataFrame({f"lag_{weeks}": history.shift(weeks * week) for weeks in (1, 2, 3, 4)})
    features["mean"] = history.transform(lambda values: values.shift(week).rolling(4 * week, week).mean())
    features["hour"] = times.hour + times.minute / 60
    features["weekday"] = times.day_of_week
    features["day_of_year"] = times.day_of_year
    for name in ["series", *known]:
        features[name] = table[name] if pd.api.types.is_numeric_dtype(table[name]) else table[name].astype("category")
    is_training = (table.time < cut) & features["mean"].notna()
    is_future = table.time.between(cut, cut + WEEK, inclusive="left")
    model = lightgbm.LGBMRegressor(n_estimators=200, learning_rate=0.05, objective="l1", n_jobs=1, verbose=-1)
    model.fit(features[is_training], table.y[is_training])
    return pd.Series(model.predict(features[is_future]), table.index[is_future])
