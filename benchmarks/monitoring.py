"""How long `inspect` and `drift` take beside reading the table, and how often `drift` is right."""

from collections import Counter
from collections.abc import Callable, Iterator
from itertools import chain

import numpy as np
from msgspec.structs import replace

from benchmarks.harness import ROOT, Bench, mltool, print_header, print_row, script
from mltool.columns.schema import Schema
from mltool.inspection.drift.columns import DriftCounts
from mltool.inspection.drift.features import unmonitored_columns
from mltool.inspection.drift.monitor import DriftMonitor
from mltool.interfaces.dataset import MISSING, Categories, Column, Numbers
from mltool.jobs.drift.job import judge_columns
from mltool.modelfile.profile import profile_of
from mltool.modelfile.trained import TrainedModel
from mltool.options.learning import ColumnOptions
from mltool.options.reading import FileShape, ReadOptions
from mltool.preparation.unsupervised import prepare
from mltool.runtime.listener import Listener
from mltool.runtime.run import Run
from mltool.tables.cells.categories import CategorySpec
from mltool.tables.cells.numbers import NumberSpec
from mltool.tables.table import Table

READ = "import sys, pyarrow.csv; pyarrow.csv.read_csv(sys.argv[1])"
TYPE = """
import os, sys
from mltool.runtime.listener import Listener
from mltool.options.reading import ReadOptions
from mltool.tables.table import Table
from mltool.options.learning import ColumnOptions
from mltool.jobs.running import local_run
from mltool.options.shared import RunOptions
from mltool.preparation.unsupervised import prepare
run = local_run(RunOptions(), Listener())
prepare(Table.open(sys.argv[1], ReadOptions(), run), ColumnOptions(), run, numbers_only=False)
os._exit(0)
"""
TABLES = ["Telco-Customer-Churn.csv", "bank-additional-full.csv", "california-housing.csv", "house-prices-train.csv"]
TABLES += ["bike-hour.csv", "winequality-white.csv", "concrete.csv", "titanic.csv"]
RUNS = {50: 100, 50_000: 10}  # For each source and size of training table.
Source = Callable[[int, np.random.Generator], list[Column]]


def run(bench: Bench) -> None:
    if bench.wants("1M"):
        _speed(bench)
    if bench.wants("rates"):
        print_header(
            [
                "training rows",
                "new rows",
                "runs",
                "`drift` false alarms",
                "tenfold found",
                "`predict` false alarms",
                "tenfold warned of",
            ]
        )
        sources = [awkward, *_public(bench)]
        for trained in (300, 5000):
            for rows, runs in RUNS.items():
                totals = sum((trial(one, trained, rows, seed) for one in sources for seed in range(runs)), Counter())
                rates = [f"{totals[key] / totals[of]:.1%}" for of, key in _RATES]
                print_row([f"{trained:,}", f"{rows:,}", totals["runs"], *rates])


_RATES = [("runs", "alarms"), ("changes", "found"), ("runs", "warnings"), ("changes", "warned")]


def _speed(bench: Bench) -> None:
    header, *rows = (ROOT / "sample_data/churn.csv").read_text().splitlines(keepends=True)
    with (bench.work / "customers.csv").open("w") as file:  # Identifiers, dates, prices, categories and text.
        file.writelines(chain([header], (f"{copy}{row}" for copy in range(1_000_000 // len(rows)) for row in rows)))
    tables = {
        "28 numbers": (bench.synthetic(1_000_000), bench.synthetic(100_000), "y"),
        "9 mixed columns": ("customers.csv", ROOT / "sample_data/churn.csv", "churn"),
    }
    print_header(["1M rows", "job", "time", "times PyArrow's reading", "times mltool's reading", "peak MB"])
    for name, (table, training, target) in tables.items():
        bench.output(mltool("train", training, "-t", target, "-a", "baseline", "-o", "profile.json"))
        jobs = {
            "PyArrow's `read_csv`": script(READ, table),
            "reading and typing, as `train` does": script(TYPE, table),
            "`inspect -t`": mltool("inspect", table, "-t", target),
            "`drift`": mltool("drift", "profile.json", table),
        }
        medians = np.median([[bench.time(command) for command in jobs.values()] for _ in range(bench.rounds)], axis=0)
        for job, (seconds, megabytes) in zip(jobs, medians, strict=True):
            ratios = [f"{seconds / reading:.1f}x" for reading in medians[:2, 0]]
            print_row([name, job, f"{seconds:.2f} s", *ratios, f"{megabytes:.0f}"])
    print()


def awkward(rows: int, random: np.random.Generator) -> list[Column]:
    """Heavy tails, ties, zeros, missing values, and categories with a long tail."""
    numbers = {
        "normal": random.normal(size=rows),
        "skewed": random.lognormal(0, 2, rows),
        "heavy": random.standard_t(2, rows),
        "zeros": random.lognormal(0, 1, rows) * (random.random(rows) < 0.6),
        "counts": random.poisson(1.5, rows) * 1.0,
        "rare": (random.random(rows) < 0.01) * 1.0,
        "incomplete": np.where(random.random(rows) < 0.3, np.nan, random.random(rows)),
    }
    codes = {"few": random.integers(3, size=rows), "many": random.integers(300, size=rows)}
    codes["tail"] = np.minimum(random.zipf(1.3, rows), 5000) - 1
    categories = list(map(str, range(5000)))
    return [Numbers(*pair) for pair in numbers.items()] + [
        Categories(name, values.astype(np.int32), categories) for name, values in codes.items()
    ]


def _public(bench: Bench) -> Iterator[Source]:
    """Each table is a population, from which rows are drawn with replacement."""
    for name in TABLES if bench.data else []:
        table = Table.open(str(bench.data / "tabular" / name), ReadOptions(), Run())
        dataset = prepare(table, ColumnOptions(), Run(), numbers_only=False).dataset
        dataset = replace(dataset, columns=[one for one in dataset.columns if type(one) in (Numbers, Categories)])
        yield lambda rows, random, whole=dataset: whole.take(random.integers(len(whole), size=rows)).columns


def trial(source: Source, trained: int, rows: int, seed: int) -> Counter:
    """A new training table and a fresh sample; then each mostly non-zero column times ten, or a tenth."""
    random = np.random.default_rng([trained, rows, seed])
    old, new = source(trained, random), source(rows, random)
    specs = [CategorySpec(one.name, one.categories) if type(one) is Categories else NumberSpec(one.name) for one in old]
    schema = Schema(specs, [], [one.name for one in old], None, FileShape([], True, []))
    model = TrainedModel(trained, {}, schema, list(map(profile_of, old)), None)
    alarms, warnings = _alarms(model, new, rows)
    changed = {
        one.name: replace(one, values=one.values * (10 if seed % 2 else 0.1))
        for one, before in zip(new, old, strict=True)
        if type(one) is Numbers
        and np.mean(np.abs(before.values) > 0) > 0.5
        and one.name not in unmonitored_columns(model)
    }
    found, _ = _alarms(model, [changed.get(one.name, one) for one in new], rows)
    name = list(changed)[seed // 2 % len(changed)]
    _, warned = _alarms(model, [changed[name] if one.name == name else one for one in new], rows)
    totals = Counter(runs=1, alarms=bool(alarms), warnings=warnings, changes=len(changed))
    return totals + Counter(found=len(found & changed.keys()), warned=warned * len(changed))


def _alarms(model: TrainedModel, columns: list[Column], rows: int) -> tuple[set[str], bool]:
    counts, skipped = {}, unmonitored_columns(model)
    for column, profile in zip(columns, model.profile, strict=True):
        unseen = 0
        if isinstance(column, Categories):  # As the reader would, take what training never saw for unknown.
            is_new = np.append(profile.counts == 0, False)[column.codes]
            column, unseen = replace(column, codes=np.where(is_new, MISSING, column.codes)), int(is_new.sum())
        if column.name not in skipped:
            counts[column.name] = DriftCounts.of(column, profile.edges(), unseen)
    monitor, listener = DriftMonitor(model), Listener()
    monitor.add(monitor.count(columns, rows))
    monitor.report(listener)
    return {one.name for one in judge_columns(model, counts, rows) if one.drifted}, bool(listener.warnings)
