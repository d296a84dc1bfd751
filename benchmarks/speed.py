"""The main commands against the shortest fair script for each peer."""

from benchmarks.harness import COMPARISON_HEADER, Bench, mltool, print_header, print_row, script

# The boosting libraries import scikit-learn if they can, which would slow them unfairly.
READ = """
import sys; sys.modules["sklearn"] = None
import pandas as pd
def read(path):
    x = pd.read_csv(path)
    y = x.pop("y")
    for name in x.select_dtypes(exclude="number"):
        x[name] = x[name].astype("category")
    return x, y
x, y = read(sys.argv[1])
"""
LIGHTGBM = f"""{READ}
import lightgbm
lightgbm.train(dict(objective="binary", num_leaves=31, verbose=-1), lightgbm.Dataset(x, y), 100).save_model("peer.txt")
"""
XGBOOST = f"""{READ}
import xgboost
settings = dict(objective="binary:logistic", max_leaves=31, max_depth=0, grow_policy="lossguide", eta=0.1)
xgboost.train(settings, xgboost.QuantileDMatrix(x, y, enable_categorical=True), 100).save_model("peer.json")
"""
PEER_LOSSES = f"""{READ}
import lightgbm, numpy as np, xgboost
probabilities = (lightgbm.Booster(model_file="peer.txt").predict(x),
                 xgboost.Booster(model_file="peer.json").inplace_predict(x))
print(*(-np.log(np.where(y == 1, p, 1 - p)).mean() for p in probabilities))
"""
XGBOOST_PREDICT = f"""{READ}
import xgboost
probabilities = xgboost.Booster(model_file="peer.json").inplace_predict(x)
out = dict(prediction=(probabilities > 0.5) * 1, no=1 - probabilities, yes=probabilities)
pd.DataFrame(out).to_csv("peer.csv", index=False)
"""
LOGISTIC = """
import pickle, sys, pandas as pd
from sklearn.linear_model import LogisticRegression
x = pd.read_csv(sys.argv[1]).drop(columns=sys.argv[3:])
y = x.pop(sys.argv[2])
x = pd.get_dummies(x, dtype=float)
pickle.dump(LogisticRegression().fit(((x - x.mean()) / x.std()).fillna(0), y), open("peer.pickle", "wb"))
"""
SPLIT = """
import sys, pandas as pd
from sklearn.model_selection import train_test_split
table = pd.read_csv(sys.argv[1])
train, rest = train_test_split(table, train_size=0.7, stratify=table.y)
for name, part in zip("abc", (train, *train_test_split(rest, train_size=1 / 3, stratify=rest.y))):
    part.to_csv(f"peer-{name}.csv", index=False)
"""
ADULT = """
import sys, pandas as pd
table = pd.read_csv(sys.argv[1], header=None, skipinitialspace=True).add_prefix("c").rename(columns={"c14": "y"})
table["y"] = (table.y == ">50K") * 1
table[:26_000].to_csv("mixed.csv", index=False)
table[26_000:].to_csv("mixed-test.csv", index=False)
"""
SETTINGS = "trees=100 leaves=31 learning_rate=0.1 min_leaf=20 subsample=1 feature_fraction=1 early_stopping=false"
BOOSTING = ["-t", "y", "-a", "boosting", "-o", "model.json", *(f"--set={setting}" for setting in SETTINGS.split())]


def run(bench: Bench) -> None:
    print_header(COMPARISON_HEADER)
    if bench.wants("--help"):
        bench.compare("`--help`", mltool("--help"), {"importing pandas, sklearn": script("import pandas, sklearn")}, 20)
    if bench.data and bench.wants("logistic, Titanic"):
        titanic, unused = bench.data / "tabular/titanic.csv", ["PassengerId", "Name", "Ticket", "Cabin"]
        ours = mltool("train", titanic, "-t", "Survived", "-a", "logistic", "-o", "model.json")
        bench.compare("logistic, Titanic", ours, {"scikit-learn": script(LOGISTIC, titanic, "Survived", *unused)}, 5)
    if bench.wants("logistic, 1M"):
        table = bench.synthetic(1_000_000)
        ours = mltool("train", table, "-t", "y", "-a", "logistic", "-o", "model.json")
        bench.compare("logistic, 1M", ours, {"scikit-learn": script(LOGISTIC, table, "y")}, 3)
    losses = [_boosting(bench, *job) for job in _boosting_jobs(bench)]
    if bench.wants("predict, 1M"):
        bench.output(script(XGBOOST, bench.synthetic(100_000)))
        bench.output(mltool("train", bench.synthetic(100_000), *BOOSTING))
        table = bench.synthetic(1_000_000)
        ours = mltool("predict", "model.json", table, "--probabilities", "-o", "scores.csv")
        bench.compare("predict, 1M", ours, {"XGBoost": script(XGBOOST_PREDICT, table)}, 2.5)
    if bench.wants("split, 1M"):
        table = bench.synthetic(1_000_000)
        bench.compare(
            "split, 1M", mltool("split", table, "--stratify", "y"), {"scikit-learn": script(SPLIT, table)}, 10
        )
    if losses:
        print()
        print_header(["test log loss", "mltool", "LightGBM", "XGBoost"])
        for row in losses:
            print_row(row)


def _boosting_jobs(bench: Bench):
    if bench.data and bench.wants("boosting, 26k mixed"):
        bench.output(script(ADULT, bench.data / "tabular/adult.data"))
        yield "boosting, 26k mixed", "mixed.csv", "mixed-test.csv"
    for job, rows in (("boosting, 100k", 100_000), ("boosting, 1M", 1_000_000)):
        if bench.wants(job):
            yield job, bench.synthetic(rows), bench.synthetic(100_000, seed=1)


def _boosting(bench: Bench, job: str, train: object, test: object) -> list[str]:
    peers = {"LightGBM": script(LIGHTGBM, train), "XGBoost": script(XGBOOST, train)}
    bench.compare(job, mltool("train", train, *BOOSTING), peers, 2)
    ours = bench.report("evaluate", "model.json", test)["metrics"]["log_loss"]
    return [job, *(f"{float(loss):.4f}" for loss in (ours, *bench.output(script(PEER_LOSSES, test)).split()))]
