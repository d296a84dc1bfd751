"""`gam` beside `boosting` and InterpretML's explainable boosting machine (EBM), which needs `interpret-core`."""

import json
import resource
import statistics
from typing import NamedTuple

from benchmarks.harness import Bench, mltool, print_header, print_row, ratio_cell, script
from benchmarks.tables import Split, splits_of

TABLES = ["german.csv", "Telco-Customer-Churn.csv", "adult.data", "bank-additional-full.csv"]
SMALL_TABLE_SPLITS = 3
PAIRS = 10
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
    """Each cell is the test log loss, and seconds. EBM's are kept in the work folder between runs."""
    if not bench.data:
        return
    names = [*OURS, *EBMS]
    print_header(["table", *names])
    rows = []
    for splits in _tables(bench):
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
