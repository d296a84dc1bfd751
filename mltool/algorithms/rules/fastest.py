"""Which miner to run when the user names none."""

import numpy as np

from mltool.algorithms.rules.miner import Search
from mltool.kernels.hashing import fold_in_runs

MANY_BASKETS = 20_000
LONG_BASKET = 10
DENSITY = 0.02
COPIES = 8


def fastest_for(search: Search) -> str:
    """Eclat pays for every basket at every itemset, though only a bit. FP-growth pays far more, but merges copies."""
    starts, ids = search.contents
    baskets = search.contents.size
    if baskets < MANY_BASKETS or len(ids) < max(LONG_BASKET, DENSITY * len(search.members)) * baskets:
        return "eclat"
    hashes = np.zeros(baskets, np.uint64)
    fold_in_runs(hashes, ids.view(np.uint8), starts * ids.itemsize)
    different = 1 + np.count_nonzero(np.diff(np.sort(hashes)))
    return "fp-growth" if COPIES * different <= baskets else "eclat"
