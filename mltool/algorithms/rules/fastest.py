"""Which miner to run when the user names none."""

import numpy as np

from mltool.algorithms.rules.miner import MiningProblem
from mltool.kernels.hashing import fold_in_runs

MANY_BASKETS = 20_000
LONG_BASKET = 10
DENSITY = 0.02
COPIES = 8  # How often the average basket must repeat for FP-growth to win.


def fastest_miner(problem: MiningProblem) -> str:
    """The name of the miner that is likely to be fastest on these baskets.

    Eclat pays for every basket at every itemset, though only a bit. FP-growth pays far more, but merges duplicates.
    """
    starts, ids = problem.contents
    baskets = problem.contents.size
    if baskets < MANY_BASKETS or len(ids) < max(LONG_BASKET, DENSITY * len(problem.members)) * baskets:
        return "eclat"
    hashes = np.zeros(baskets, np.uint64)
    fold_in_runs(hashes, ids.view(np.uint8), starts * ids.itemsize)
    distinct = 1 + np.count_nonzero(np.diff(np.sort(hashes)))
    return "fp-growth" if COPIES * distinct <= baskets else "eclat"
