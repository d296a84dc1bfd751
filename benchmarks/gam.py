"""`gam` beside `boosting` and InterpretML's explainable boosting machine (EBM), which needs `interpret-core`."""

import json
import resource
import statistics
from typing import NamedTuple

import numpy as np
import pandas as pd

import mltool as library
from benchmarks.harness import Bench, mltool, print_header, print_row, ratio_cell, script
from benchmarks.tables import Split, splits_of

TABLES = ["german.csv", "Telco-Customer-Churn.csv", "adult.data", "bank-additional-full.csv"]
SMALL_TABLE_SPLITS = 3
PAIRS = 10
COVERAGE_TABLES = 10
SHAPES = {
    "line": lambda x: x / 2,
    "wave": lambda x: 0.7 * np.sin(2 * x),
    "step": lambda x: 0.6 * (x > 0.5),
    "flat": lambda x: 0 * x,
}
OURS = {
    "gam": ["-a", "gam"],
    f"gam, {PAIRS} pairs": ["-a", "gam", "-s", f"pairs={PAIRS}"],
    "boosting": ["-a", "boosting"],
}
EBMS = {"EBM, no pairs": {"interactions": 0}, f"EBM, {PAIRS} pairs": {"interactions": PAIRS}, "EBM's default": {}}
EBM = """
import json, sys, pandas as pd
from interpret.glassbox import ExplainableBoostingClassifier
from sklearn.metrics import log_loss
train, test, target, ignored, settings = sys.argv[1:]
train, test = (pd.read_parquet(path).drop(columns=list(filter(None, ignored.split(",")))) for path in (train, test))
y, truth = train.pop(target), test.pop(target)
model = ExplainableBoostingClassifier(n_jobs=1, **json.loads(settings)).fit(train, y)
print(json.dumps({"metrics": {"log_loss": log_loss(truth, model.predict_proba(test))}}))
"""


class Outcome(NamedTuple):
    loss: float
    seconds: float  # Of the processor, for a whole process on one thread that reads, fits and scores.


def run(bench: Bench) -> None:
    """`--only bands` leaves out the public tables."""
    if bench.wants("bands"):
        print_header(["coverage of the 95% bands", *SHAPES, "mean"])
        for task, rows in [("regression", 1000), ("classification", 1000), ("classification", 10_000)]:
            shares = np.mean([_coverage(task, rows, seed) for seed in range(COVERAGE_TABLES)], axis=0)
            print_row([f"{task}, {rows:,} rows", *(f"{share:.0%}" for share in [*shares, shares.mean()])])
        print()
    if bench.data and (tables := _tables(bench)):
        _compare(bench, tables)


def _coverage(task: str, rows: int, seed: int) -> list[float]:
    """For each shape of a generated table, the share of the rows at which the band holds the truth."""
    random = np.random.default_rng(seed)
    table = pd.DataFrame({name: random.uniform(-2, 2, rows) for name in SHAPES})
    truth = pd.DataFrame({name: shape(table[name]) for name, shape in SHAPES.items()})
    truth -= truth.mean()
    score = truth.sum(axis=1)
    y = score + random.normal(size=rows) if task == "regression" else score + random.logistic(size=rows) > 1
    shapes = pd.DataFrame(library.train(table.assign(y=y), "y", "gam", threads=1).report["shapes"])
    shares = []
    for name in SHAPES:
        bins = shapes[shapes.term == name]
        own = bins.iloc[np.searchsorted(bins.up_to.iloc[:-1], table[name])]
        shares.append(truth[name].between(own.low.to_numpy(), own.high.to_numpy()).mean())
    return shares


def _compare(bench: Bench, tables: list[list[Split]]) -> None:
    """Each cell is the test log loss, and seconds. EBM's are kept in the work folder between runs."""
    names = [*OURS, *EBMS]
    print_header(["table", *names])
    rows = []
    for splits in tables:
        outcomes = {name: [_outcome(bench, split, name) for split in splits] for name in names}
        rows.append(
            {name: Outcome(*map(statistics.mean, zip(*found, strict=True))) for name, found in outcomes.items()}
        )
        print_row([splits[0].name, *(f"{one.loss:.4f}, {one.seconds:.1f} s" for one in rows[-1].values())])
    print()
    print_header(["geometric mean", "ratio of losses", "speed"])
    plain, paired, boosting = OURS
    for ours, other in [(plain, boosting), *zip([plain, paired, paired], EBMS, strict=True)]:
        loss = statistics.geometric_mean(row[ours].loss / row[other].loss for row in rows)
        speed = statistics.geometric_mean(row[other].seconds / row[ours].seconds for row in rows)
        print_row([f"{ours} against {other}", f"{loss:.4f}", ratio_cell(speed, 10 if other in EBMS else 0)])


def _tables(bench: Bench) -> list[list[Split]]:
    tables = [splits_of(bench, name, SMALL_TABLE_SPLITS) for name in filter(bench.wants, TABLES)]
    if bench.wants(name := "credit_card_default"):
        train, test = (bench.data / "arena" / name / f"{part}.parquet" for part in ("train", "test"))
        tables.append([Split(name, "default", "classification", "", train, test)])
    return tables


def _outcome(bench: Bench, split: Split, name: str) -> Outcome:
    if name in OURS:
        columns = ["-t", split.target, "--task", split.task, "--ignore", split.ignored]
        options = ["--validation", split.test, "--threads", 1, "-o", "model.json", "--json"]
        return _measured(bench, mltool("train", split.train, *columns, *OURS[name], *options))
    kept = bench.work / f"{split.train.parent.name} {name}.json"
    if not kept.exists():
        command = script(EBM, split.train, split.test, split.target, split.ignored, json.dumps(EBMS[name]))
        kept.write_text(json.dumps(_measured(bench, command)))
    return Outcome(*json.loads(kept.read_text()))


def _measured(bench: Bench, command: list[str]) -> Outcome:
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    loss = json.loads(bench.output(command))["metrics"]["log_loss"]
    return Outcome(loss, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before)
