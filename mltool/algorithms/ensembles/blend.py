"""Fitted members as one model."""

from collections import defaultdict

import numpy as np
from msgspec.structs import replace

from mltool.algorithms.effects.blended import blend_explainer, pool_explainer
from mltool.algorithms.fitting import Fitted
from mltool.algorithms.registry import name_of
from mltool.core.arrays import Floats
from mltool.core.dataset import Dataset
from mltool.core.explainer import Explainer, Setting
from mltool.core.learner import Exhibit, Model
from mltool.features.unencoded import Unencoded
from mltool.validation.pooling import pooled


class Blend(Model, frozen=True):
    """A weighted mean of the members' predictions or, given a baseline, their pool (validation/pooling.py)."""

    members: list[Fitted]
    shares: Floats
    baseline: Floats | None = None
    titles: list[str] = []  # For members whose algorithm does not tell them apart.

    def __post_init__(self) -> None:
        if self.shares.shape != (len(self.members),) or len(self.titles) not in (0, len(self.members)):
            raise ValueError("its shares do not match its members")
        if not self.members:
            raise ValueError("it has no members")

    def predict(self, x: Dataset) -> Floats:
        said = (member.predict(x) for member in self.members)
        if self.baseline is not None:
            return pooled(said, self.shares, self.baseline)
        return np.asarray(sum(share * one for one, share in zip(said, self.shares, strict=True)))

    def explainer(self, view: Unencoded, setting: Setting) -> Explainer | None:
        if self.baseline is None:
            return blend_explainer(self.members, self.shares, setting)
        return pool_explainer(self.members, self.shares, self.baseline, setting)

    def describe(self, view: Unencoded, dataset: Dataset, labels: list[str]) -> list[Exhibit]:
        kinds = defaultdict(list)
        for index, member in enumerate(self.members):
            kinds[name_of(member.learner), self.titles[index] if self.titles else ""].append(index)
        ranked = sorted(kinds.items(), key=lambda kind: -self.shares[kind[1]].sum())
        rows = [
            {
                "algorithm": name,
                **({"with": title} if self.titles else {}),
                "fits": len(own),
                "share": float(self.shares[own].sum()),
            }
            for (name, title), own in ranked
        ]
        # A network has nothing to show of the columns.
        telling = min(ranked, key=lambda kind: kind[0][0] == "mlp")
        exhibits = self.members[telling[1][0]].describe(dataset, labels)
        named = [replace(one, title=f"{one.title} (in {telling[0][0]})") for one in exhibits if one.key != "members"]
        return [Exhibit("members", "Blend", rows), *named]
