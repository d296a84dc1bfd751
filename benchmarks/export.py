"""Exports: one row in onnxruntime beside CatBoost's own library, and the public tables' default models checked."""

import time
import warnings
from collections.abc import Callable

import numpy as np
import pandas as pd

import mltool as library
from benchmarks.harness import Bench, print_header, print_row, ratio_cell
from benchmarks.tables import TABLES, Split, splits_of

TIMED_TABLES = ["adult.data", "Telco-Customer-Churn.csv", "california-housing.csv"]
TIMED_ROWS = 2000


def run(bench: Bench) -> None:
    """`--only one-row` or `--only check` runs one half."""
    if not bench.data:
        return
    warnings.simplefilter("ignore", library.MltoolWarning)
    if bench.wants("one-row"):
        print_header(["table", "onnxruntime, µs a row", "CatBoost", "ratio"])
        for name in TIMED_TABLES:
            [split] = splits_of(bench, name, 1)
            ours, theirs = _onnx_microseconds(bench, split), _catboost_microseconds(split)
            print_row([name, f"{ours:.0f}", f"{theirs:.0f}", ratio_cell(theirs / ours)])
        print()
    if bench.wants("check"):
        print_header(["table", "rows", "largest relative difference: `auto` in ONNX", "`boosting` in DuckDB", "SQLite"])
        for name in TABLES:
            [split] = splits_of(bench, name, 1)
            checks = _checks(bench, split)
            print_row([name, checks[0]["rows"], *(f"{check['largest_difference']:.0e}" for check in checks)])


def _trained(split: Split, algorithm: str) -> library.Model:
    ignored = list(filter(None, split.ignored.split(",")))
    return library.train(split.train, split.target, algorithm, task=split.task, ignore=ignored, exportable="onnx")


def _checks(bench: Bench, split: Split) -> list[dict]:
    reports = [_trained(split, "auto").export(bench.work / "model.onnx", check=split.test)]
    boosting = _trained(split, "boosting")
    for dialect in ("duckdb", "sqlite"):
        reports.append(boosting.export(bench.work / "model.sql", dialect=dialect, table="t", check=split.test))
    return [report["check"] for report in reports]


def _microseconds(predict: Callable[[object], object], rows: list) -> float:
    """Processor time for a call, in the best of five passes over the rows."""
    seconds = []
    for _ in range(5):
        start = time.process_time()
        for row in rows:
            predict(row)
        seconds.append(time.process_time() - start)
    return 1e6 * min(seconds) / len(rows)


def _onnx_microseconds(bench: Bench, split: Split) -> float:
    import onnxruntime

    kinds = _trained(split, "boosting").export(bench.work / "model.onnx")["inputs"]
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(bench.work / "model.onnx", settings)
    test = pd.read_parquet(split.test)[:TIMED_ROWS]
    columns = {
        name: test[[name]].fillna("").to_numpy(object) if kind == "category" else test[[name]].to_numpy(np.float64)
        for name, kind in kinds.items()
    }
    rows = [{name: values[row : row + 1].copy() for name, values in columns.items()} for row in range(len(test))]
    return _microseconds(lambda row: session.run(None, row), rows)


def _catboost_microseconds(split: Split) -> float:
    """Its default model, given a row as a list, which is its quickest input."""
    from catboost import CatBoostClassifier, CatBoostRegressor

    unused = list(filter(None, split.ignored.split(",")))
    train, test = (pd.read_parquet(path).drop(columns=unused) for path in (split.train, split.test))
    categories = list(train.drop(columns=split.target).select_dtypes(exclude="number"))
    x, new = (table.drop(columns=split.target).fillna(dict.fromkeys(categories, "")) for table in (train, test))
    kind = CatBoostClassifier if split.task == "classification" else CatBoostRegressor
    model = kind(cat_features=categories, verbose=False, allow_writing_files=False).fit(x, train[split.target])
    predict = model.predict_proba if split.task == "classification" else model.predict
    return _microseconds(lambda row: predict(row, thread_count=1), new[:TIMED_ROWS].to_numpy(object).tolist())
