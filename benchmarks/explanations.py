"""The time of SHAP values (`predict --explain`) beside the peers' TreeSHAP, and prediction intervals' coverage."""

import warnings

import numpy as np
import pandas as pd

import mltool as library
from benchmarks.harness import COMPARISON_HEADER, Bench, mltool, print_header, print_row, script
from benchmarks.speed import BOOSTING, LIGHTGBM, READ, XGBOOST
from benchmarks.tables import TABLES

TOP_THREE = """
import numpy as np
order = np.argsort(-abs(shap_values[:, :-1]), axis=1)[:, :3]
out = dict(prediction=(shap_values.sum(axis=1) > 0) * 1)
for rank, columns in enumerate(order.T, 1):
    out[f"reason_{rank}"] = x.columns[columns]
    out[f"effect_{rank}"] = shap_values[np.arange(len(x)), columns]
pd.DataFrame(out).to_csv("peer.csv", index=False)
"""
SHAP_VALUES = {
    "LightGBM": "import lightgbm; model = lightgbm.Booster(model_file='peer.txt')\n"
    "shap_values = model.predict(x, pred_contrib=True)",
    "XGBoost": "import xgboost; model = xgboost.Booster(model_file='peer.json')\n"
    "shap_values = model.predict(xgboost.DMatrix(x), pred_contribs=True)",
}
SPLITS = 20
MOST_TRAINING_ROWS = 1500
# Slow learners get only the small tables, unless --only names them.
QUICK, SLOW = ["linear", "ridge", "forest", "knn"], ["boosting", "auto"]
SMALL = ["auto-mpg.data", "concrete.csv"]
LOGGED = ["house-prices-train.csv"]


def run(bench: Bench) -> None:
    if bench.wants("shap"):
        _compare(bench)
    if bench.data:
        print()
        print_header(["covered by --interval 0.9", *QUICK, *SLOW])
        for name in (name for name, (_, task, *_) in TABLES.items() if task == "regression"):
            if wanted := [one for one in QUICK + SLOW if _is_wanted(bench, name, one)]:
                found = _coverage(bench, name, wanted)
                print_row([name + ", --log-target" * (name in LOGGED), *(found.get(one, "") for one in QUICK + SLOW)])


def _is_wanted(bench: Bench, name: str, algorithm: str) -> bool:
    return bench.wants(f"{algorithm} {name}") and (algorithm != "auto" or name in SMALL or bench.only == "auto")


def _compare(bench: Bench) -> None:
    train, fresh = bench.synthetic(100_000), bench.synthetic(20_000, seed=1)
    for command in (mltool("train", train, *BOOSTING), script(LIGHTGBM, train), script(XGBOOST, train)):
        bench.output(command)
    peers = {name: script(READ + source + TOP_THREE, fresh) for name, source in SHAP_VALUES.items()}
    print_header(COMPARISON_HEADER)
    ours = mltool("predict", "model.json", fresh, "--explain", 3, "-o", "shap.csv")
    bench.compare("top 3 SHAP values, 20k rows, 100 trees of 31 leaves", ours, peers, 2)


def _coverage(bench: Bench, name: str, algorithms: list[str]) -> dict[str, str]:
    """The mean over random 75/25 splits, with default options."""
    target, task, ignored, reading = TABLES[name]
    bench.report("clean", bench.data / "tabular" / name, *reading, "-o", "tidy.parquet")
    table = pd.read_parquet(bench.work / "tidy.parquet").drop(columns=list(filter(None, ignored.split(","))))
    cut = min(MOST_TRAINING_ROWS, len(table) * 3 // 4)

    def covered(algorithm: str, seed: int) -> float:
        rows = table.sample(min(len(table), 2 * cut), random_state=seed)
        model = library.train(rows[:cut], target, algorithm, task=task, log_target=name in LOGGED, seed=seed)
        out = model.predict(rows[cut:], interval=0.9)
        return rows[cut:][target].between(out.lower, out.upper).mean()

    with warnings.catch_warnings(action="ignore"):
        return {one: f"{np.mean([covered(one, seed) for seed in range(SPLITS)]):.1%}" for one in algorithms}
