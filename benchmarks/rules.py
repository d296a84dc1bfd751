"""Itemsets against pyfim, and rules against mlxtend and pyfim. Each side reads the file and writes its results."""

from benchmarks.harness import COMPARISON_HEADER, Bench, mltool, print_header, script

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
    print_header(COMPARISON_HEADER)
    for name, source, copies, count in ITEMSET_JOBS:
        if bench.wants(job := f"itemsets, {name}"):
            (bench.work / source).write_bytes((bench.data / "baskets" / source).read_bytes() * copies)
            ours = mltool("rules", source, "--itemsets", "all", "--min-count", count, "-o", "itemsets.csv")
            bench.compare(job, ours, {"pyfim": script(PYFIM_ITEMSETS, source, count)}, 2)
    groceries = bench.data / "baskets/groceries.csv"
    ours = mltool("rules", groceries, "--min-support", "0.1%", "--min-confidence", 0.5, "-o", "rules.csv")
    if bench.wants(job := "rules, Groceries at 0.1% and 0.5"):
        # mlxtend's consequents have any length.
        bench.compare(job, [*ours, "--max-consequent", "9"], {"mlxtend": script(MLXTEND, groceries)}, 6)
        bench.compare(f"{job}, one consequent", ours, {"pyfim": script(PYFIM_RULES, groceries)}, 2)
