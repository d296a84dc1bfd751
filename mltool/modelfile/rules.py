"""Saved association rules, with what it takes to read new baskets."""

import numpy as np
from msgspec import Struct

from mltool.algorithms.rules.recommender import Recommender, SavedRules
from mltool.core.arrays import Codes, Ints
from mltool.encoders.basket_layouts import AnyBasketLayout, WideLayout
from mltool.modelfile.codec import from_plain
from mltool.modelfile.file import ModelFile

KIND = "rules"


class RulesModel(Struct, frozen=True, forbid_unknown_fields=True):
    """Association rules, their items, and the layout of the baskets that they were mined from."""

    algorithm: str
    transactions: int
    min_count: int
    layout: AnyBasketLayout
    items: list[str]
    rules: SavedRules
    item_counts: Ints | None = None  # The number of baskets with each item. Format 1 has none.
    offers_bestsellers: bool = False

    def recommender(self) -> Recommender:
        """What ranks this model's offers: those of its rules, among any bestsellers."""
        rules = self.rules
        if self.offers_bestsellers and self.item_counts is not None:
            rules = rules.followed_by(SavedRules.of_bestsellers(self.item_counts, self.transactions))
        return Recommender(rules, self.groups())

    def groups(self) -> Codes:
        """A group for each item. The values of one column of a wide table share one; any other item has its own."""
        groups = np.arange(len(self.items), dtype=np.int32)
        numbers = {item: n for n, item in enumerate(self.items)}
        for column in self.layout.encoding.columns if isinstance(self.layout, WideLayout) else []:
            members = [numbers[item] for item in column.items if item]
            groups[members] = members[:1]
        return groups

    @classmethod
    def load(cls, file: ModelFile) -> "RulesModel":
        """The rules in a model file."""
        with file.checking():
            model: RulesModel = from_plain(file.content, cls)
            model.rules.check(len(model.items))
            if model.item_counts is not None and model.item_counts.shape != (len(model.items),):
                raise ValueError("its counts do not match its items")
            if isinstance(model.layout, WideLayout):
                model.layout.check(model.items)
        return model
