"""The script that a user of scikit-learn would write: read, encode, fit and save."""

import pickle
import re
import sys
from importlib import import_module

import pandas as pd


def built(expression: str):
    modules = {name: import_module(f"sklearn.{name}") for name in re.findall(r"\b([a-z_]+)\.[A-Za-z]", expression)}
    return eval(expression, modules)


def encoded(frame: pd.DataFrame, training_rows: int, scaling: str):
    """Dates as numbers, the 50 commonest categories as indicators, gaps as medians, and numbers scaled."""
    numbers = frame.select_dtypes(include=["number", "bool"]).astype(float)
    indicators = []
    for name in frame.columns.difference(numbers.columns):
        if frame[name].dtype == object or frame[name].dtype.kind == "M":
            numbers[name] = pd.to_datetime(frame[name]).astype("int64").astype(float)
        else:
            common = frame[name][:training_rows].value_counts().index[:50]
            indicators.append(pd.get_dummies(frame[name].where(frame[name].isin(common)), name, dtype=float))
    numbers = numbers.fillna(numbers[:training_rows].median()).fillna(0)
    if numbers.shape[1]:
        numbers = pd.DataFrame(built(scaling).fit(numbers[:training_rows]).transform(numbers))
    return pd.concat([numbers, *indicators], axis=1).to_numpy()


if __name__ == "__main__":
    path, expression, scaling = sys.argv[1:]
    table = pd.read_csv(path)
    y = table.pop("y").fillna(-1)
    with open("peer.pickle", "wb") as file:
        pickle.dump(built(expression).fit(encoded(table, len(table), scaling), y), file)
