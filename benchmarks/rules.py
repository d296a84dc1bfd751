"""Itemsets against pyfim, and rules against mlxtend and pyfim. Each side reads the file and writes its results.

Then the hit rate of recommendations on held-out baskets, beside that of the bestsellers.
"""

import csv
import random
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import COMPARISON_HEADER, Bench, mltool, print_header, print_row, script

PYFIM_ITEMSETS = """
import sys, fim
found = fim.fpgrowth([line.split() for line in open(sys.argv[1])], supp=-int(sys.argv[2]))
with open("peer.csv", "w") as file:
    file.writelines(f"{' '.join(items)},{count}\\n" for items, count in found)
"""
PYFIM_RULES = """
import csv, sys, fim
found = fim.fpgrowth(list(csv.reader(open(sys.argv[1]))), "r", supp=0.1, conf=50, zmin=2, report="ascl", mode="o")
csv.writer(open("peer.csv", "w")).writerows((" & ".join(body), head, *measures) for head, body, *measures in found)
"""
MLXTEND = """
import csv, sys, pandas as pd
from mlxtend.frequent_patterns import association_rules, fpgrowth
from mlxtend.preprocessing import TransactionEncoder
encoder = TransactionEncoder()
table = pd.DataFrame(encoder.fit_transform(list(csv.reader(open(sys.argv[1])))), columns=encoder.columns_)
association_rules(fpgrowth(table, 0.001, use_colnames=True), min_threshold=0.5).to_csv("peer.csv", index=False)
"""
# A name, the file, how many copies of it are joined, and the least count.
ITEMSET_JOBS = [
    ("chess at 50%", "chess.dat", 1, 1598),
    ("retail at 0.01%", "retail.dat", 1, 9),
    ("mushroom at 10%", "mushroom.dat", 1, 813),
    ("T10I4D100K at 0.01%", "T10I4D100K.dat", 1, 10),
    ("chess, 10 copies, at 50%", "chess.dat", 10, 15980),
    ("retail, 10 copies, at 0.01%", "retail.dat", 10, 89),
]


def run(bench: Bench) -> None:
    if not bench.data:
        return
    speed(bench, bench.data / "baskets")
    hit_rates(bench, bench.data / "baskets")


def speed(bench: Bench, folder: Path) -> None:
    print_header(COMPARISON_HEADER)
    for name, source, copies, count in ITEMSET_JOBS:
        if bench.wants(job := f"itemsets, {name}"):
            (bench.work / source).write_bytes((folder / source).read_bytes() * copies)
            ours = mltool("rules", source, "--itemsets", "all", "--min-count", count, "-o", "itemsets.csv")
            bench.compare(job, ours, {"pyfim": script(PYFIM_ITEMSETS, source, count)}, 2)
    groceries = folder / "groceries.csv"
    ours = mltool("rules", groceries, "--min-support", "0.1%", "--min-confidence", 0.5, "-o", "rules.csv")
    if bench.wants(job := "rules, Groceries at 0.1% and 0.5"):
        # mlxtend's consequents have any length.
        bench.compare(job, [*ours, "--max-consequent", "9"], {"mlxtend": script(MLXTEND, groceries)}, 6)
        bench.compare(f"{job}, one consequent", ours, {"pyfim": script(PYFIM_RULES, groceries)}, 2)


def hit_rates(bench: Bench, folder: Path) -> None:
    """Mine a random three quarters of the baskets with no thresholds, and evaluate on the rest."""
    print()
    print_header(["baskets", "hit rate at 5", "bestsellers", "gain, 95% CI", "coverage"])
    for name, baskets in basket_sets(folder):
        if not bench.wants(f"recommendations, {name}"):
            continue
        random.Random(0).shuffle(baskets)
        cut = len(baskets) * 3 // 4
        for path, part in (("old.csv", baskets[:cut]), ("new.csv", baskets[cut:])):
            with (bench.work / path).open("w", newline="") as file:
                csv.writer(file).writerows(part)
        bench.report("rules", "old.csv", "--model", "rules.json")
        report = bench.report("evaluate", "rules.json", "new.csv")
        rates = [f"{report[side]['hit_rate_at_5']:.3f}" for side in ("metrics", "baseline")]
        low, high = report["intervals"]["gain"]
        print_row([name, *rates, f"{low:.3f} to {high:.3f}", f"{report['metrics']['coverage']:.2f}"])


def basket_sets(folder: Path) -> Iterator[tuple[str, list[list[str]]]]:
    yield "Groceries", list(csv.reader((folder / "groceries.csv").read_text().splitlines()))
    visits: dict[tuple[str, str], list[str]] = {}
    for member, date, item in csv.reader((folder / "Groceries_dataset.csv").read_text().splitlines()[1:]):
        visits.setdefault((member, date), []).append(item)
    yield "Groceries_dataset", list(visits.values())
    for name in ("retail", "T10I4D100K"):
        yield name, [line.split() for line in (folder / f"{name}.dat").read_text().splitlines()]
    draw = random.Random(0)
    items = [f"item {rank}" for rank in range(200)]
    zipf = [1 / (rank + 1) for rank in range(200)]
    yield "independent items", [draw.choices(items, zipf, k=draw.choice([1, 2, 3, 15])) for _ in range(20_000)]
