import numpy as np

import mltool.jobs.rules.job  # noqa: F401  (only modules that are loaded can be spied on)
from mltool.algorithms.registry import load
from mltool.algorithms.rules.miner import Miner, inverted_index
from mltool.interfaces.baskets import ItemSets
from tests.baskets import as_baskets, shopping
from tests.helpers import write_rows
from tests.kernels.twins import assert_twins_agree, exports_of, spy_on

KERNELS = ("apriori", "eclat", "fp_growth", "itemsets", "rules", "strata")
MINERS = ("apriori", "eclat", "fp-growth")


def test_compiled_as_interpreted(mltool, monkeypatch):
    for name in MINERS:
        load(name, Miner)
    called = spy_on(monkeypatch, *KERNELS)
    write_rows("baskets.csv", shopping(150))
    for name in MINERS:
        for count in (4, 1000):
            mltool("rules", "baskets.csv", "-a", name, "--min-count", count, "--itemsets", "closed", "-o", "sets.csv")
    mltool("rules", "baskets.csv", "--min-count", 5, "--max-consequent", 3, "--prune", "--model", "rules.json")
    mltool("predict", "rules.json", "baskets.csv")
    assert called == exports_of(*KERNELS)


def test_eclat_on_lists_below_the_first_level():
    """The rarest item is seen beside many others that seldom meet, so its own baskets are sparse too."""
    lists = [[pair, pair + 300, 600] for pair in range(300)] * 2
    starts, ids = as_baskets(lists).contents
    baskets = (starts, ids, np.arange(601, dtype=np.int32), np.bincount(ids).astype(np.int32))
    tid_lists = tuple(inverted_index(ItemSets(starts, ids), 601))
    found = assert_twins_agree("eclat.eclat", baskets, tid_lists, 600, 601, 2, 25, np.array([10**6]))
    assert len(found) == 1 + 600 + 300
