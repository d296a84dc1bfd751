"""Saved association rules, with what it takes to read new baskets."""

import numpy as np
from msgspec import Struct

from mltool.algorithms.rules.recommender import SavedRules
from mltool.core.arrays import Codes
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
            if isinstance(model.layout, WideLayout):
                model.layout.check(model.items)
        return model
