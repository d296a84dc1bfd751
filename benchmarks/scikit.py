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
    """Dates as numbers, the 50 commonest categories one-hot encoded, median imputation, and scaling."""
    numbers = frame.select_dtypes(include=["number", "bool"]).astype(float)
    one_hot = []
    for name in frame.columns.difference(numbers.columns):
        if frame[name].dtype == object or frame[name].dtype.kind == "M":
            numbers[name] = pd.to_datetime(frame[name]).astype("int64").astype(float)
        else:
            common = frame[name][:training_rows].value_counts().index[:50]
            one_hot.append(pd.get_dummies(frame[name].where(frame[name].isin(common)), name, dtype=float))
    numbers = numbers.fillna(numbers[:training_rows].median()).fillna(0)
    if numbers.shape[1]:
        numbers = pd.DataFrame(built(scaling).fit(numbers[:training_rows]).transform(numbers))
    return pd.concat([numbers, *one_hot], axis=1).to_numpy()


def encoded_sparsely(frame: pd.DataFrame, scaling: str, is_sparse: bool):
    """The generated tables' words and 100,000 categories: all of them, or the commonest for a dense method."""
    from scipy import sparse

    if "text" in frame:
        from sklearn.feature_extraction.text import CountVectorizer

        bags = CountVectorizer(binary=True, min_df=2, max_features=None if is_sparse else 1000, dtype=float)
        x = bags.fit_transform(frame.text)
    else:
        from sklearn.preprocessing import OneHotEncoder

        shops = OneHotEncoder(max_categories=None if is_sparse else 50).fit_transform(frame[["shop"]])
        x = sparse.hstack([encoded(frame.drop(columns="shop"), len(frame), scaling), shops], "csr")
    return x if is_sparse else x.toarray()


if __name__ == "__main__":
    from sklearn.utils import get_tags

    path, expression, scaling = sys.argv[1:]
    table, model = pd.read_csv(path), built(expression)
    y = table.pop("y")
    y = y.fillna(-1) if y.dtype.kind in "if" else pd.factorize(y)[0]
    if "text" in table or "shop" in table:
        x = encoded_sparsely(table, scaling, get_tags(model).input_tags.sparse)
    else:
        x = encoded(table, len(table), scaling)
    with open("peer.pickle", "wb") as file:
        pickle.dump(model.fit(x, y), file)
