"""The scores by which rules and bestsellers are ranked for recommending."""

import numpy as np

from mltool.algorithms.rules.rules import AssociationRules
from mltool.algorithms.rules.strata import SizeStrata
from mltool.core.arrays import Array, Floats, Ints, Mask
from mltool.runtime.run import Run
from mltool.validation.proportions import wilson_interval

STANDARD_ERRORS = 3  # More than the usual 2, since the best of many rules is partly the luckiest.
RIVAL_BESTSELLERS = 50  # A basket seldom holds so many of them that a rule which ranks below them all is used.


def lower_bound(counts: Array, baskets: Array | int) -> Floats:
    """A lower confidence bound on each share of the baskets, so that 3 of 3 counts for less than 60 of 100."""
    return wilson_interval(counts, baskets, STANDARD_ERRORS)[0]


def rule_scores(rules: AssociationRules, strata: SizeStrata, run: Run) -> Floats:
    """A lower bound on each rule's confidence, scaled down if its baskets are longer than the average one.

    Any item is likelier in a long basket, so such rules would otherwise displace the bestsellers on no evidence.
    """
    itemsets = rules.itemsets
    antecedents = rules.nodes[:, 0]
    bounds = lower_bound(itemsets.tree.counts[rules.nodes[:, 2]], itemsets.tree.counts[antecedents])
    return bounds * strata.mean_size / np.maximum(strata.mean_sizes(itemsets, antecedents, run), strata.mean_size)


def beat_bestsellers(rules: AssociationRules, scores: Floats, item_counts: Ints) -> Mask:
    """Which rules outrank both their consequent's own popularity and some of the bestsellers."""
    consequent_counts = rules.itemsets.tree.counts[rules.nodes[:, 1]]
    rivals = np.maximum(consequent_counts, np.sort(item_counts)[-RIVAL_BESTSELLERS:][0])
    return scores > lower_bound(rivals, rules.itemsets.baskets)
