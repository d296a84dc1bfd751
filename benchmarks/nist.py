"""Correct digits on NIST's reference sets for linear regression."""

import math
import re
import warnings
from pathlib import Path

import pandas as pd

import mltool
from benchmarks.harness import Bench, print_header, print_row

SETS = {
    "Norris": ("linear", {}),
    "NoInt1": ("linear", {"intercept": False}),
    "NoInt2": ("linear", {"intercept": False}),
    "Longley": ("linear", {}),
    "Pontius": ("polynomial", {"degree": 2}),
    "Filip": ("polynomial", {"degree": 10}),
    **{f"Wampler{number}": ("polynomial", {"degree": 5}) for number in range(1, 6)},
}
CERTIFIED_DIGITS = 15


def run(bench: Bench) -> None:
    if not bench.data:
        return
    print_header(["set", "algorithm", "coefficients", "standard errors", "residual std", "target"])
    for name in filter(bench.wants, SETS):
        print_row([name, f"`{SETS[name][0]}`", *(f"{digits:.1f}" for digits in digits_on(bench.data, name)), 7])


def digits_on(data: Path, name: str) -> list[float]:
    """The fewest in any coefficient, the fewest in any standard error, and those of the residual std."""
    lines = (data / f"nist/{name}.dat").read_text().splitlines()
    header, (algorithm, settings) = "\n".join(lines[30:60]), SETS[name]
    table = pd.DataFrame([map(float, line.split()) for line in lines[60:] if line.strip()]).rename(columns=str)
    with warnings.catch_warnings(action="ignore"):
        model = mltool.train(table, "0", algorithm, settings=settings, task="regression", features=table.columns[1:])
    # Columns are named by their place, so a term's last number is its number among NIST's parameters.
    found = {row["term"].replace("(intercept)", "0").split("^")[-1]: row for row in model.report["coefficients"]}
    certified = re.findall(r"^\s+B(\d+)\s+(\S+)\s+(\S+)", header, re.MULTILINE)
    return [
        min(_digits(found[term]["coefficient"], value) for term, value, _ in certified),
        min(_digits(found[term]["std_error"], error) for term, _, error in certified),
        _digits(model.report["fit"][0]["residual_std"], re.findall(r"Standard Deviation +(\d\S*)", header)[0]),
    ]


def _digits(found: float, certified: str) -> float:
    """By the relative error, or the absolute one where the true value is zero."""
    error = abs(found - float(certified)) / (abs(float(certified)) or 1)
    return -math.log10(max(error, 10**-CERTIFIED_DIGITS))
