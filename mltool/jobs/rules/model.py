"""The model that `rules` saves, for recommending items."""

from functools import partial
from math import ceil

import numpy as np
from msgspec.structs import replace

from mltool.algorithms.rules.evidence import beat_bestsellers, rule_scores
from mltool.algorithms.rules.miner import VerticalBaskets
from mltool.algorithms.rules.mining import Mined, Mining
from mltool.algorithms.rules.recommender import SavedRules
from mltool.algorithms.rules.rules import AssociationRules, find_rules
from mltool.algorithms.rules.strata import SizeStrata
from mltool.jobs.rules.criteria import given_criteria
from mltool.jobs.rules.reading import BasketData
from mltool.modelfile.rules import RulesModel
from mltool.options.rules import RulesOptions
from mltool.runtime.run import Run

# For a rule to recommend with. Rarer ones add to a model's size, but not to its hit rate.
MIN_COUNT = 5
MIN_SUPPORT = 0.0001


def rules_model(
    data: BasketData, baskets: VerticalBaskets, reported: Mined, options: RulesOptions, run: Run
) -> RulesModel:
    """Return the model, which has the reported rules if the user chose their support or their consequent.

    Otherwise it has its own, since a list that is short enough to read leaves most baskets without a rule. But if
    that list is empty, others would be noise, and the model offers the bestsellers alone.
    """
    has_own_rules = options.picks_support and not options.consequent and len(reported.found) > 0
    mined = _mine_for_recommending(data, baskets, reported, options, run) if has_own_rules else reported
    assert isinstance(mined.found, AssociationRules)
    rules = mined.found.best(None)
    scores = rule_scores(rules, SizeStrata(baskets), run)
    kept = np.flatnonzero(beat_bestsellers(rules, scores, baskets.counts)) if has_own_rules else slice(None)
    return RulesModel(
        algorithm=mined.algorithm,
        transactions=baskets.baskets,
        min_count=mined.min_count,
        layout=data.layout,
        items=data.baskets.items,
        rules=SavedRules.of(rules.take(kept), scores[kept]),
        item_counts=baskets.counts,
        offers_bestsellers=not options.consequent,
    )


def _mine_for_recommending(
    data: BasketData, baskets: VerticalBaskets, reported: Mined, options: RulesOptions, run: Run
) -> Mined:
    # A redundant rule never outranks the more general one.
    criteria = replace(given_criteria(options, data), prune=True)
    mining = Mining(baskets, options.algorithm, options.longest, partial(find_rules, criteria=criteria, run=run))
    return mining.deepest(max(MIN_COUNT, ceil(MIN_SUPPORT * baskets.baskets)), reported.min_count, run)
