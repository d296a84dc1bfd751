"""Every supervised algorithm beside scikit-learn: whole-process time, and test loss on the public tables."""

import statistics
import warnings
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd

import mltool as library
from benchmarks import scikit
from benchmarks.harness import Bench, mltool, print_header, print_row, ratio_cell
from benchmarks.peers import PEERS, Peer
from benchmarks.tables import TABLES, Split, splits_of

MOST_TRAINING_ROWS = 5_000  # Of a public table, so that the slowest peers finish.
LOSSES = ["error_rate", "log_loss", "rmse"]


def run(bench: Bench) -> None:
    """`--rounds 0` leaves the times out."""
    splits = [split for name in TABLES for split in splits_of(bench, name, 1)] if bench.data else []
    print_header(["algorithm", "1k rows: s / peer's", "ratio", "rows", "s / peer's", "ratio", *LOSSES])
    for name in filter(bench.wants, PEERS):
        peer = PEERS[name]
        times = [*_times(bench, name, peer, 1000), f"{peer.rows // 1000}k", *_times(bench, name, peer, peer.rows)]
        print_row([f"`{name}`", *times, *_loss_ratios(name, peer, splits)])


def _times(bench: Bench, name: str, peer: Peer, rows: int) -> list[str]:
    if not bench.rounds:
        return ["", ""]
    table = timed_table(bench, bench.synthetic(rows), peer)
    ours = mltool("train", table, *peer.target_options, "-a", name, *peer.set_options, "-o", "model.json")
    theirs = peer.command(table)
    own, other = (timing.seconds for timing in bench.medians({"mltool": ours, "peer": theirs}, 1, 4).values())
    return [f"{own:.2f} / {other:.2f}", ratio_cell(other / own)]


def timed_table(bench: Bench, table: Path, peer: Peer) -> Path:
    if peer.labelled == 1:
        return table
    if not (path := bench.work / f"partly-labelled-{table.name}").exists():
        _partly_labelled(pd.read_csv(table), "y", peer).to_csv(path, index=False)
    return path


def _partly_labelled(table: pd.DataFrame, target: str, peer: Peer) -> pd.DataFrame:
    keeps_label = np.random.default_rng(0).random(len(table)) < peer.labelled
    return table.assign(**{target: table[target].convert_dtypes().where(keeps_label)})


def _loss_ratios(name: str, peer: Peer, splits: list[Split]) -> list[str]:
    """Geometric means of mltool's loss over the peer's."""
    ratios = defaultdict(list)
    for split in splits:
        if expression := (peer.classifier if split.task == "classification" else peer.regressor):
            with warnings.catch_warnings(action="ignore"):
                for metric, ratio in _ratios_on(split, name, peer, expression).items():
                    ratios[metric].append(ratio)
    return [f"{statistics.geometric_mean(ratios[metric]):.3f}" if ratios[metric] else "" for metric in LOSSES]


def _ratios_on(split: Split, name: str, peer: Peer, expression: str) -> dict[str, float]:
    unused = list(filter(None, split.ignored.split(",")))
    train, test = (pd.read_parquet(path).drop(columns=unused) for path in (split.train, split.test))
    train = _partly_labelled(train.sample(min(len(train), MOST_TRAINING_ROWS), random_state=0), split.target, peer)
    both = pd.concat([train, test], ignore_index=True)
    y = both.pop(split.target)
    x = scikit.encoded(both, len(train), peer.scaling)
    if x.shape[1] > peer.most_columns or (split.task == "classification" and y.nunique() > peer.most_classes):
        return {}
    settings = dict(setting.split("=", 1) for setting in peer.settings)
    ours = library.train(train, split.target, name, settings=settings, task=split.task).evaluate(test)["metrics"]
    y = pd.factorize(y)[0] if split.task == "classification" else y.to_numpy(float)
    model = scikit.built(expression).fit(x[: len(train)], y[: len(train)])
    theirs = _peer_losses(model, x[len(train) :], y[len(train) :], split.task)
    return {metric: ours[metric] / loss for metric, loss in theirs.items()}


def _peer_losses(model, x: np.ndarray, y: np.ndarray, task: str) -> dict[str, float]:
    if task == "regression":
        return {"rmse": np.sqrt(np.mean((model.predict(x) - y) ** 2))}
    losses = {"error_rate": np.mean(model.predict(x) != y)}
    if hasattr(model, "predict_proba"):
        probabilities = np.nan_to_num(model.predict_proba(x)[np.arange(len(y)), y])
        losses["log_loss"] = -np.log(np.maximum(probabilities, np.finfo(float).eps)).mean()
    return losses
