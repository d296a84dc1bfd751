from typing import Annotated

import numpy as np
from msgspec import Meta
from msgspec.structs import replace

from mltool.algorithms.ensembles.blend import Blend
from mltool.algorithms.ensembles.members import Members, any_keeps_constant_columns, fit_members, member, titles_of
from mltool.algorithms.fitting import Fitted, fit
from mltool.algorithms.registry import name_of
from mltool.core.arrays import Floats
from mltool.encoders.passthrough import PassthroughEncoder
from mltool.interfaces.dataset import Column, Dataset, Numbers
from mltool.interfaces.explainer import Background, Explainer
from mltool.interfaces.learner import Encoded, Learner, ReportTable
from mltool.runtime.run import Run
from mltool.validation.ensemble_selection import baseline_of, blend_weights

LEAST_CHANCE = 1e-3  # Below this, a member's certainty says nothing more, and its logarithm would dominate.


def _opinions(members: list[Fitted], titles: list[str], predictions: list[Floats], labels: list[str]) -> list[Column]:
    """The members' predictions as columns. Chances become log odds, in which a linear blend is at home."""
    columns: list[Column] = []
    for fitted, title, said in zip(members, titles or [""] * len(members), predictions, strict=True):
        name = f"{name_of(fitted.learner)}:{title}".rstrip(":")
        if said.shape[1] > 1:
            said = np.log((said + LEAST_CHANCE) / (1 - said + LEAST_CHANCE))
        if said.shape[1] <= 2:
            columns.append(Numbers(name, said[:, -1].copy()))
        else:
            names = labels or range(said.shape[1])
            columns += [Numbers(f"{name} on {label}", one.copy()) for label, one in zip(names, said.T, strict=True)]
    return columns


class Stack(Blend, frozen=True):
    blender: Fitted | None = None  # Otherwise the members are pooled.

    def _heard(self, dataset: Dataset, labels: list[str]) -> Dataset:
        said = [one.predict(dataset) for one in self.members]
        # The opinions are on the second class, so the blender's coefficients must be too.
        return replace(dataset, columns=_opinions(self.members, self.titles, said, labels), positive=None)

    def predict(self, x: Dataset) -> Floats:
        return self.blender.predict(self._heard(x, [])) if self.blender else super().predict(x)

    def explainer(self, encoder: PassthroughEncoder, background: Background) -> Explainer | None:
        return None if self.blender else super().explainer(encoder, background)

    def describe(self, encoder: PassthroughEncoder, dataset: Dataset, labels: list[str]) -> list[ReportTable]:
        if not self.blender:
            return super().describe(encoder, dataset, labels)
        report_tables = self.blender.describe(self._heard(dataset.take(slice(1000)), labels), labels)
        return [replace(report_table, title=f"{report_table.title} (in the blender)") for report_table in report_tables]


class Stacking(Learner, frozen=True):
    """A model on top of others, fitted to their predictions on rows that they did not see (Wolpert, 1992)."""

    encoder = PassthroughEncoder

    members: Members = None
    blender: (
        Annotated[str, Meta(description="Any learner; auto is a linear one with no negative weights (Breiman, 1996)")]
        | None
    ) = None

    @property
    def keeps_constant_columns(self) -> bool:
        return any_keeps_constant_columns(self.members)

    def fit(self, data: Encoded[Dataset], run: Run) -> Stack:
        blender = member(self.blender, data.x.task) if self.blender else None
        fitted, held_out, predictions = fit_members(self.members, data.x, run)
        titles = titles_of(self.members)
        if blender is None:
            baseline = baseline_of(data.x)
            return Stack(fitted, blend_weights(held_out, predictions, baseline, run.goal), baseline, titles)
        heard = replace(held_out, columns=_opinions(fitted, titles, predictions, []), whole=None)
        return Stack(fitted, np.ones(len(fitted)), titles=titles, blender=fit(blender, heard, run.child("blender", 0)))
