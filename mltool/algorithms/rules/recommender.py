"""The items that saved rules suggest for new baskets."""

import numpy as np
from msgspec import Struct

from mltool.algorithms.rules.evidence import lower_bound
from mltool.algorithms.rules.miner import inverted_index
from mltool.algorithms.rules.rules import AssociationRules
from mltool.core.arrays import Codes, Floats, Ints, owners_of
from mltool.interfaces.baskets import ItemSets
from mltool.kernels.rules import recommend

SUGGESTIONS = 5


class SavedRules(Struct, frozen=True, forbid_unknown_fields=True):
    """Association rules as a model file stores them."""

    antecedents: ItemSets
    consequents: ItemSets
    counts: Ints
    confidences: Floats
    lifts: Floats
    scores: Floats | None = None  # What they are ranked by. Format 1 has none.

    @property
    def ranking(self) -> Floats:
        """The scores, which in format 1 are the confidences."""
        return self.confidences if self.scores is None else self.scores

    @classmethod
    def of(cls, rules: AssociationRules, scores: Floats) -> "SavedRules":
        """The stored form of these rules."""
        measures = rules.measures()
        return cls(
            antecedents=rules.side(0),
            consequents=rules.side(1),
            counts=measures["count"],
            confidences=measures["confidence"],
            lifts=rules.lifts,
            scores=scores,
        )

    @classmethod
    def of_bestsellers(cls, item_counts: Ints, baskets: int) -> "SavedRules":
        """A rule for each item that was bought, from the id after the last item's, which stands for any basket."""
        items = np.flatnonzero(item_counts).astype(np.int32)
        starts = np.arange(len(items) + 1)
        return cls(
            antecedents=ItemSets(starts, np.full(len(items), len(item_counts), np.int32)),
            consequents=ItemSets(starts, items),
            counts=item_counts[items],
            confidences=item_counts[items] / baskets,
            lifts=np.ones(len(items)),
            scores=lower_bound(item_counts[items], baskets),
        )

    def followed_by(self, others: "SavedRules") -> "SavedRules":
        """These rules, and then the others."""
        return SavedRules(
            antecedents=ItemSets.joined([self.antecedents, others.antecedents]),
            consequents=ItemSets.joined([self.consequents, others.consequents]),
            counts=np.append(self.counts, others.counts),
            confidences=np.append(self.confidences, others.confidences),
            lifts=np.append(self.lifts, others.lifts),
            scores=np.append(self.ranking, others.ranking),
        )

    def check(self, items: int) -> None:
        """Raise ValueError unless the arrays agree with each other and with this number of items."""
        if {values.shape for values in (self.counts, self.confidences, self.lifts, self.ranking)} != {
            (self.counts.size,)
        }:
            raise ValueError("its measures do not match its rules")
        for starts, ids in (self.antecedents, self.consequents):
            is_whole = starts.shape == (self.counts.size + 1,) and starts[0] == 0 and ids.shape == (starts[-1],)
            if not is_whole or (starts[1:] <= starts[:-1]).any() or ((ids < 0) | (ids >= items)).any():
                raise ValueError("its rules do not match its items")


class Recommender:
    """Ranks suggestions by their rule's score, then its lift. A suggestion is a rule and an item of its consequent."""

    def __init__(self, rules: SavedRules, groups: Codes) -> None:
        """Items of one group exclude each other, as the values of a column do."""
        self.rules = rules
        self._any_basket = len(groups)  # The antecedent of `SavedRules.of_bestsellers`.
        groups = np.append(groups, np.int32(self._any_basket))
        rule_of = owners_of(rules.consequents.starts)
        order = np.lexsort((-rules.lifts[rule_of], -rules.ranking[rule_of]))
        order = order[rules.lifts[rule_of[order]] >= 1]  # The others say that the item is less likely.
        rule_of = rule_of[order]
        self._items = rules.consequents.ids[order]
        self._groups = groups
        starts, ids = rules.antecedents
        self._antecedents = (starts[rule_of], starts[rule_of + 1], ids)
        # The position after the last suggestion stands for none.
        self._item_at = np.append(self._items, np.int32(-1)).astype(np.int32)
        self._rule_at = np.append(rule_of, np.int32(-1)).astype(np.int32)
        # A rule is indexed under its rarest item, so that it is checked against the fewest baskets.
        by_use = np.bincount(ids)[ids] << 32 | ids
        rarest = np.minimum.reduceat(by_use, starts[:-1])
        by_use[by_use == np.repeat(rarest, np.diff(starts))] += 1 << 62
        next_rarest = np.minimum.reduceat(by_use, starts[:-1]).astype(np.int32)
        edges, listed = inverted_index(
            ItemSets(np.arange(len(order) + 1), rarest[rule_of].astype(np.int32)), len(groups)
        )
        self._by_item = (edges, listed, next_rarest[rule_of[listed]])

    def suggest(self, baskets: ItemSets) -> tuple[Codes, Codes]:
        """For each basket, its best few items and the rule behind the first. -1 is none."""
        best = np.full((baskets.size, SUGGESTIONS), len(self._items), np.int32)
        starts, ids = baskets
        marked = (starts + np.arange(len(starts)), np.insert(ids, starts[:-1], self._any_basket))
        recommend(marked, self._antecedents, self._by_item, self._items, self._groups, best)
        return self._item_at[best], self._rule_at[best[:, 0]]
