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
TESTS_PER_TASK = 1 << 16


def stratified_p_values(itemsets: FrequentItemsets, rules: Codes, strata: SizeStrata, tried: int, run: Run) -> Floats:
    """The one-sided p-value of each rule, given as three nodes, with Bonferroni's correction for `tried` tests."""
    baskets = itemsets.baskets
    log_factorials = np.cumsum(np.log(np.arange(baskets + 1).clip(1)), dtype=np.longdouble).astype(float)

    def fisher(tested: Codes, basket_counts: Ints) -> Floats:
        found = np.empty(len(tested))

        def test(rows: slice) -> None:
            counts = itemsets.tree.counts[tested[rows]]
            fisher_tests(counts, basket_counts[rows], log_factorials, float(tried), found[rows])

        for _ in run.map(test, blocks(len(tested), TESTS_PER_TASK)):
            run.advance(0)
        return found

    p_values = fisher(rules, np.full(len(rules), baskets))
    if len(strata) > 1:
        # The sizes may only raise a p-value, so those that are already 1 need no counting.
        is_open = p_values < 1
        rules = rules[is_open]
        products = itemsets.tree.counts[rules[:, :2]].prod(axis=1, dtype=np.int64)
        effective_baskets = np.rint(products / strata.expected_counts(itemsets, rules, run)).clip(max=baskets)
        p_values[is_open] = fisher(rules, effective_baskets.astype(np.int64))
    return p_values
