"""`glm` beside glum, whole process, on a generated table of motor policies. glum is not among the dependencies.

Set GLUM_PYTHON to an interpreter that has it, if this one does not.
"""

import os
import sys
import textwrap
from pathlib import Path

from benchmarks.harness import COMPARISON_HEADER, Bench, mltool, print_header, print_row, script

ROWS = 1_000_000
TARGETS = {"poisson": "claims", "tweedie": "amount"}

POLICIES = """
import sys, numpy as np, pyarrow as pa, pyarrow.csv
rows, random = int(sys.argv[1]), np.random.default_rng(0)
columns = {"age": random.integers(18, 90, rows), "car_age": random.integers(25, size=rows)}
columns |= {"bonus": random.integers(50, 150, rows), "log_density": random.normal(6, 2, rows).round(3)}
scores = -3 + np.array([-0.005, -0.02, 0.012, 0.05]) @ np.array(list(columns.values()))
for name, count in {"area": 6, "power": 12, "brand": 30, "fuel": 2, "region": 100, "use": 4}.items():
    codes = random.choice(count, rows, p=random.dirichlet(np.full(count, 3)))
    columns[name] = np.array([f"{name}-{chr(97 + code % 26)}{code // 26}" for code in range(count)])[codes]
    scores += random.normal(0, 0.2, count)[codes]
years = random.uniform(0.05, 1, rows).round(2)
claims = random.poisson(years * np.exp(scores))
columns |= {"years": years, "claims": claims, "amount": random.gamma(claims * 1.5, 1200).round(2)}
pa.csv.write_csv(pa.table(columns), sys.argv[2], pa.csv.WriteOptions(quoting_style="none"))
"""
# It prints the deviance. By default it computes no standard errors, which mltool always does.
GLUM = """
import pickle, sys, pandas as pd
from glum import GeneralizedLinearRegressor
path, family, target = sys.argv[1:]
table = pd.read_csv(path, engine="pyarrow")
x = table.drop(columns=["years", "claims", "amount"])
x = x.astype(dict.fromkeys(x.select_dtypes(exclude="number"), "category"))
rates, years = table[target] / table.years, table.years
model = GeneralizedLinearRegressor(family=family, alpha=0, drop_first=True).fit(x, rates, sample_weight=years)
pickle.dump(model, open("model.pickle", "wb"))
print(model.family_instance.deviance(rates, model.predict(x), sample_weight=years))
"""


def run(bench: Bench) -> None:
    table = _policies(bench)
    commands = {family: _commands(table, family) for family in filter(bench.wants, TARGETS)}
    print_header(COMPARISON_HEADER)
    for family, (ours, theirs) in commands.items():
        bench.compare(f"{family}, 1M rows, 153 coefficients", mltool(*ours), {"glum": theirs}, 2)
    print()
    print_header(["family", "mltool's deviance", "glum's"])
    for family, (ours, theirs) in commands.items():
        deviances = bench.report(*ours)["fit"][0]["deviance"], float(bench.output(theirs))
        print_row([family, *(f"{deviance:,.3f}" for deviance in deviances)])


def _policies(bench: Bench) -> Path:
    if not (path := bench.work / f"policies-{ROWS}.csv").exists():
        bench.output(script(POLICIES, ROWS, path))
    return path


def _commands(table: Path, family: str) -> tuple[list[object], list[str]]:
    """mltool's arguments, and glum's whole command."""
    target = TARGETS[family]
    [other] = set(TARGETS.values()) - {target}
    options = ["-t", target, "--ignore", other, "--exposure", "years", "-a", "glm", "-s", f"family={family}"]
    python = os.environ.get("GLUM_PYTHON", sys.executable)
    theirs = [python, "-c", textwrap.dedent(GLUM), str(table), family, target]
    return ["train", table, *options, "-o", "model.json"], theirs
