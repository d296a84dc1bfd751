"""Fitted members as one model."""

from collections import defaultdict

import numpy as np
from msgspec.structs import replace

from mltool.algorithms.fitting import Fitted
from mltool.algorithms.registry import name_of
from mltool.algorithms.shap.blended import blend_explainer, log_blend_explainer
from mltool.algorithms.trees.importance import importance
from mltool.core.arrays import Floats
from mltool.core.errors import require
from mltool.encoders.passthrough import PassthroughEncoder
from mltool.interfaces.dataset import Dataset
from mltool.interfaces.explainer import Background, Explainer
from mltool.interfaces.learner import Model, ReportTable
from mltool.validation.ensemble_selection import blended


class Blend(Model, frozen=True):
    """A weighted mean of the members' predictions or, given a baseline, of their offsets from it."""

    members: list[Fitted]
    shares: Floats
    baseline: Floats | None = None
    titles: list[str] = []  # For members whose algorithm does not tell them apart.

    def __post_init__(self) -> None:
        is_sound = self.shares.shape == (len(self.members),) and len(self.titles) in (0, len(self.members))
        require(is_sound, "its shares do not match its members")
        require(self.members, "it has no members")

    def predict(self, x: Dataset) -> Floats:
        said = (member.predict(x) for member in self.members)
        if self.baseline is not None:
            return blended(said, self.shares, self.baseline)
        return np.asarray(sum(share * one for one, share in zip(said, self.shares, strict=True)))

    def explainer(self, encoder: PassthroughEncoder, background: Background) -> Explainer | None:
        if self.baseline is None:
            return blend_explainer(self.members, self.shares, background)
        return log_blend_explainer(self.members, self.shares, self.baseline, background)

    def describe(self, encoder: PassthroughEncoder, dataset: Dataset, labels: list[str]) -> list[ReportTable]:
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
        return [ReportTable("members", "Blend", rows), *self._of_members(ranked, dataset, labels)]

    def _of_members(
        self, ranked: list[tuple[tuple[str, str], list[int]]], dataset: Dataset, labels: list[str]
    ) -> list[ReportTable]:
        """All the trees' importance as one table or, where another kind outweighs them, the tables of one fit."""
        # A network has nothing to show of the columns.
        (name, _), telling = min(ranked, key=lambda kind: kind[0][0] == "mlp")
        grown = {at: one.model.gains for at, one in enumerate(self.members) if hasattr(one.model, "gains")}
        if (share := self.shares[list(grown)].sum()) and share >= self.shares[telling].sum():
            mean = np.sum([self.shares[at] * gains / (gains.sum() or 1) for at, gains in grown.items()], axis=0)
            title = f"What the trees rely on ({share / self.shares.sum():.0%} of the blend)"
            return [replace(importance(mean, len(grown), dataset), title=title)]
        where = f"1 of {len(telling)} {name} fits" if len(telling) > 1 else name
        report_tables = self.members[telling[0]].describe(dataset, labels)
        return [replace(one, title=f"{one.title} (in {where})") for one in report_tables if one.key != "members"]
