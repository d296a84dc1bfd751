"""The script that a user of each peer would write, with default hyperparameters. It prints the test loss."""

import sys

import numpy as np
import pandas as pd


def lightgbm(x, y, classes):
    import lightgbm

    objective = "l2" if not classes else "binary" if classes == 2 else "multiclass"
    settings = {"objective": objective, "num_class": classes if classes > 2 else 1, "verbose": -1}
    return lightgbm.train(settings, lightgbm.Dataset(x[: len(y)], y)).predict(x[len(y) :])


def xgboost(x, y, classes):
    import xgboost

    objective = "reg:squarederror" if not classes else "binary:logistic" if classes == 2 else "multi:softprob"
    settings = {"objective": objective} | ({"num_class": classes} if classes > 2 else {})
    rows = xgboost.QuantileDMatrix(x[: len(y)], y, enable_categorical=True)
    return xgboost.train(settings, rows, 100).inplace_predict(x[len(y) :])


def catboost(x, y, classes):
    import catboost

    categories = list(x.select_dtypes("category"))
    x = x.assign(**{name: x[name].cat.codes for name in categories})
    kind = catboost.CatBoostClassifier if classes else catboost.CatBoostRegressor
    model = kind(verbose=False, allow_writing_files=False, cat_features=categories).fit(x[: len(y)], y)
    return (model.predict_proba if classes else model.predict)(x[len(y) :])


def forest(x, y, classes):
    from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

    x = x.assign(**{name: x[name].cat.codes for name in x.select_dtypes("category")})
    model = (RandomForestClassifier if classes else RandomForestRegressor)(n_jobs=-1).fit(x[: len(y)], y)
    return (model.predict_proba if classes else model.predict)(x[len(y) :])


def linear(x, y, classes):
    from sklearn.linear_model import LogisticRegression, RidgeCV

    from benchmarks.scikit import encoded

    x = encoded(x, len(y), "preprocessing.StandardScaler()")
    model = (LogisticRegression(max_iter=1000) if classes else RidgeCV()).fit(x[: len(y)], y)
    return (model.predict_proba if classes else model.predict)(x[len(y) :])


MODELS = {"LightGBM": lightgbm, "XGBoost": xgboost, "CatBoost": catboost, "forest": forest, "linear": linear}


def test_loss(model, train: pd.DataFrame, test: pd.DataFrame, target: str, task: str) -> float:
    x = pd.concat([train, test], ignore_index=True)
    y = x.pop(target).to_numpy()
    for name in x.select_dtypes(exclude=["number", "bool"]):
        is_date = x[name].dtype == object or x[name].dtype.kind == "M"
        x[name] = pd.to_datetime(x[name]).astype("int64") if is_date else x[name].astype("category")
    y, labels = pd.factorize(y) if task == "classification" else (y, [])
    predicted, truth = model(x, y[: len(train)], len(labels)), y[len(train) :]
    if task == "regression":
        return float(np.sqrt(np.mean((predicted - truth) ** 2)))
    probabilities = np.column_stack([1 - predicted, predicted]) if predicted.ndim == 1 else predicted
    return float(-np.log(np.maximum(probabilities[np.arange(len(test)), truth], np.finfo(float).eps)).mean())


if __name__ == "__main__":
    peer, train_path, test_path, target, task, ignored = sys.argv[1:]
    if peer not in ("forest", "linear"):
        sys.modules["sklearn"] = None  # The boosting libraries import it if they can, which would slow them unfairly.
    unused = list(filter(None, ignored.split(",")))
    tables = (pd.read_parquet(path).drop(columns=unused) for path in (train_path, test_path))
    print(test_loss(MODELS[peer], *tables, target, task))
