"""Test loss with default settings against LightGBM's, on 75/25 splits of public tables."""

import statistics

from benchmarks.harness import Bench, mltool, print_header, print_row, script
from benchmarks.tables import TABLES

LIGHTGBM = """
import sys; sys.modules["sklearn"] = None
import lightgbm, numpy as np, pandas as pd
target, task, ignored = sys.argv[1:]
train, test = (pd.read_parquet(f"splits/{part}.parquet") for part in ("train", "test"))
x = pd.concat([train, test], ignore_index=True).drop(columns=list(filter(None, ignored.split(","))))
y, rows = x.pop(target), len(train)
for name in x.select_dtypes(exclude="number"):
    x[name] = pd.to_datetime(x[name]).astype("int64") if x[name].dtype == object else x[name].astype("category")
settings = dict(verbose=-1)
if task == "classification":
    y, classes = pd.factorize(y)
    settings |= dict(objective="binary") if len(classes) == 2 else dict(objective="multiclass", num_class=len(classes))
said = lightgbm.train(settings, lightgbm.Dataset(x[:rows], y[:rows])).predict(x[rows:])
if task == "classification":
    chances = np.column_stack([1 - said, said]) if said.ndim == 1 else said
    print(-np.log(chances[np.arange(len(test)), y[rows:]]).mean())
else:
    print(((said - y[rows:]) ** 2).mean() ** 0.5)
"""


def run(bench: Bench) -> None:
    if not bench.data:
        return
    print_header(["table", "loss", "LightGBM", "boosting", "auto"])
    ratios = []
    for name in filter(bench.wants, TABLES):
        metric, (peer, *ours) = _losses(bench, name)
        ratios.append([loss / peer for loss in ours])
        print_row([name, metric, f"{peer:.5g}", *(f"{ratio:.3f}" for ratio in ratios[-1])])
    means = map(statistics.geometric_mean, zip(*ratios, strict=True))
    print_row(["geometric mean", "", "", *(f"{mean:.3f}" for mean in means)])


def _losses(bench: Bench, name: str) -> tuple[str, list[float]]:
    """The mean over splits for LightGBM, boosting and auto."""
    target, task, ignored, reading = TABLES[name]
    metric = "rmse" if task == "regression" else "log_loss"
    rows = bench.report("clean", bench.data / "tabular" / name, *reading, "-o", "tidy.parquet")["rows_out"]

    def loss_of(algorithm: str) -> float:
        options = ["-t", target, "--task", task, "--ignore", ignored, "-a", algorithm]
        return bench.report("train", "splits/train.parquet", *options, "--validation", "splits/test.parquet")[
            "metrics"
        ][metric]

    losses = []
    for seed in range(5 if rows < 10_000 else 1):
        bench.output(mltool("split", "tidy.parquet", "--ratios", "75,25", "--seed", seed))
        losses.append(
            [float(bench.output(script(LIGHTGBM, target, task, ignored))), loss_of("boosting"), loss_of("auto")]
        )
    return metric, list(map(statistics.mean, zip(*losses, strict=True)))
