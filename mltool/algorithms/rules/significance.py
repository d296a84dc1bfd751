"""Whether a rule is more frequent than independent items would make it, in baskets of the same sizes.

The count that chance gives a rule is summed over strata of basket size, as in the Cochran-Mantel-Haenszel test. That
test's normal approximation fails for small counts and far tails. The p-value is Fisher's instead, on as many baskets as
would give that expected count.
"""

import numpy as np

from mltool.algorithms.rules.itemsets import FrequentItemsets
from mltool.algorithms.rules.strata import SizeStrata
from mltool.core.arrays import Codes, Floats, Ints, blocks
from mltool.kernels.rules import fisher_tests
from mltool.runtime.run import Run

SIGNIFICANCE = 0.05
MARGIN = 1.04  # Size is an inexact measure of how much a buyer wants, so popular items exceed chance by a little.
TESTS_PER_TASK = 1 << 16


def stratified_p_values(itemsets: FrequentItemsets, rules: Codes, strata: SizeStrata, tried: Ints, run: Run) -> Floats:
    """The one-sided p-value of each rule, given as three nodes, corrected for the rules `tried` of each length.

    Each length gets an equal share of the significance level, and Bonferroni's correction within it, so that the
    many long rules do not drown out the pairs. These are the layered critical values of Webb (2008).
    """
    level_starts = [level.start for level in itemsets.levels()]
    corrections = tried * float(np.count_nonzero(tried))
    baskets = itemsets.baskets
    log_factorials = np.cumsum(np.log(np.arange(baskets + 1).clip(1)), dtype=np.longdouble).astype(float)

    def fisher(tested: Codes, basket_counts: Ints) -> Floats:
        found = np.empty(len(tested))

        def test(rows: slice) -> None:
            counts = itemsets.tree.counts[tested[rows]]
            lengths = np.searchsorted(level_starts, tested[rows, 2], "right") - 1
            fisher_tests(counts, basket_counts[rows], log_factorials, corrections[lengths], found[rows])

        for _ in run.map(test, blocks(len(tested), TESTS_PER_TASK)):
            run.advance(0)
        return found

    p_values = fisher(rules, np.full(len(rules), baskets))
    if len(strata) > 1:
        # The sizes may only raise a p-value, so those that are already 1 need no counting.
        is_open = p_values < 1
        rules = rules[is_open]
        products = itemsets.tree.counts[rules[:, :2]].prod(axis=1, dtype=np.int64)
        expected = MARGIN * strata.expected_counts(itemsets, rules, run)
        effective_baskets = np.rint(products / expected).clip(max=baskets)
        p_values[is_open] = fisher(rules, effective_baskets.astype(np.int64))
    return p_values
