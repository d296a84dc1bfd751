"""The scripts that shapes.py times: `python shape_peers.py JOB TABLE`. Each imports only what it uses."""

import pickle
import sys
from pathlib import Path

import pandas as pd

TREES = 20


def encoder(x: pd.DataFrame, words: int | None = None, max_categories: int | None = None):
    """Sparse wherever there are words or categories."""
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    if "text" not in x and "shop" not in x:
        return StandardScaler()
    from sklearn.compose import make_column_transformer
    from sklearn.feature_extraction.text import CountVectorizer

    if "text" in x:
        bags = CountVectorizer(binary=True, min_df=2, max_features=words, dtype=float)
        return make_column_transformer((bags, "text"))
    one_hot = OneHotEncoder(handle_unknown="ignore", max_categories=max_categories)
    return make_column_transformer((one_hot, ["shop"]), remainder=StandardScaler())


def save(job: str, model) -> None:
    Path(f"{job}.pickle").write_bytes(pickle.dumps(model))


def fit(job: str, model, x: pd.DataFrame, y: pd.Series, *limits: int) -> None:
    from sklearn.pipeline import make_pipeline

    save(job, make_pipeline(encoder(x, *limits), model).fit(x, y))


def logistic(x, y):
    from sklearn.linear_model import LogisticRegression

    fit("logistic", LogisticRegression(), x, y)


def boosting(x, y):
    if "text" in x:
        x = encoder(x).fit_transform(x)
    else:
        sys.modules["sklearn"] = None  # LightGBM would import it, which would slow it unfairly.
        x = x.astype(dict.fromkeys({"shop"} & {*x}, "category"))
    import lightgbm

    codes, labels = pd.factorize(y)
    task = {"objective": "binary"} if len(labels) == 2 else {"objective": "multiclass", "num_class": len(labels)}
    lightgbm.train({**task, "verbose": -1}, lightgbm.Dataset(x, codes), TREES).save_model("peer.txt")


def forest(x, y):
    from sklearn.ensemble import RandomForestClassifier

    x = encoder(x).fit_transform(x) if "text" in x else x
    x = x.assign(shop=pd.factorize(x.shop)[0]) if isinstance(x, pd.DataFrame) and "shop" in x else x
    save("forest", RandomForestClassifier(TREES, n_jobs=-1).fit(x, y))


def kmeans(x, y):
    from sklearn.cluster import KMeans

    fit("kmeans", KMeans(8, random_state=0), x, y, 100, 32)  # As many words and categories as mltool keeps.


def pca(x, y):
    from sklearn.decomposition import PCA

    fit("pca", PCA(2), x.select_dtypes("number"), y)


def predict(x, y):
    model = pickle.loads(Path("logistic.pickle").read_bytes())
    pd.DataFrame({"prediction": model.predict(x)}).to_csv("peer.csv", index=False)


def evaluate(x, y):
    from sklearn.metrics import classification_report, log_loss

    model = pickle.loads(Path("logistic.pickle").read_bytes())
    probabilities = model.predict_proba(x)
    print(classification_report(y, model.classes_[probabilities.argmax(axis=1)]), log_loss(y, probabilities))


def inspect(x, y):
    print(x.describe(include="all"), x.isna().sum(), x.duplicated().sum(), y.value_counts())


def split(x, y):
    shuffled = x.assign(y=y).sample(frac=1)
    for name, (low, high) in zip("abc", [(0, 0.7), (0.7, 0.8), (0.8, 1)], strict=True):
        shuffled[int(low * len(x)) : int(high * len(x))].to_csv(f"peer-{name}.csv", index=False)


if __name__ == "__main__":
    job, path = sys.argv[1:]
    table = pd.read_parquet(path) if path.endswith(".parquet") else pd.read_csv(path)
    globals()[job](table, table.pop("y"))
