"""Stacked generalisation: a final estimator, the blender, learns from the members' out-of-fold predictions."""

from typing import Annotated

import numpy as np
from msgspec import Meta
from msgspec.structs import replace

from mltool.algorithms.ensembles.blend import Blend
from mltool.algorithms.ensembles.members import (
    Members,
    any_keeps_constant_columns,
    fit_members,
    parse_learner,
    titles_of,
)
from mltool.algorithms.fitting import Fitted, fit
from mltool.algorithms.registry import name_of
from mltool.core.arrays import Floats
from mltool.encoders.passthrough import PassthroughEncoder
from mltool.interfaces.dataset import Column, Dataset, Numbers
from mltool.interfaces.explainer import Background, Explainer
from mltool.interfaces.learner import Encoded, Learner, ReportTable
from mltool.runtime.run import Run
from mltool.validation.ensemble_selection import baseline_of, blend_weights

MIN_PROBABILITY = 1e-3  # Below this, a member's certainty says nothing more, and its logarithm would dominate.


def _meta_features(
    members: list[Fitted], titles: list[str], predictions: list[Floats], labels: list[str]
) -> list[Column]:
    """Return the members' predictions as columns for the blender. Probabilities become log odds."""
    columns: list[Column] = []
    for fitted, title, predicted in zip(members, titles or [""] * len(members), predictions, strict=True):
        name = f"{name_of(fitted.learner)}:{title}".rstrip(":")
        if predicted.shape[1] > 1:
            predicted = np.log((predicted + MIN_PROBABILITY) / (1 - predicted + MIN_PROBABILITY))
        if predicted.shape[1] <= 2:
            columns.append(Numbers(name, predicted[:, -1].copy()))
        else:
            names = labels or range(predicted.shape[1])
            columns += [
                Numbers(f"{name} on {label}", values.copy()) for label, values in zip(names, predicted.T, strict=True)
            ]
    return columns


class StackingModel(Blend, frozen=True):
    """A fitted stacking model: the members, and the blender that combines their predictions."""

    blender: Fitted | None = None  # With none, the members are combined by their weights.

    def _meta_dataset(self, dataset: Dataset, labels: list[str]) -> Dataset:
        predictions = [fitted.predict(dataset) for fitted in self.members]
        # The meta-features are for the second class, so the blender's coefficients must be too.
        return replace(dataset, columns=_meta_features(self.members, self.titles, predictions, labels), positive=None)

    def predict(self, x: Dataset) -> Floats:
        return self.blender.predict(self._meta_dataset(x, [])) if self.blender else super().predict(x)

    def explainer(self, encoder: PassthroughEncoder, background: Background) -> Explainer | None:
        return None if self.blender else super().explainer(encoder, background)

    def describe(self, encoder: PassthroughEncoder, dataset: Dataset, labels: list[str]) -> list[ReportTable]:
        if not self.blender:
            return super().describe(encoder, dataset, labels)
        report_tables = self.blender.describe(self._meta_dataset(dataset.take(slice(1000)), labels), labels)
        return [replace(report_table, title=f"{report_table.title} (in the blender)") for report_table in report_tables]


class Stacking(Learner, frozen=True):
    """A model on top of others, fitted to their out-of-fold predictions (Wolpert, 1992)."""

    encoder = PassthroughEncoder

    members: Members = None
    blender: (
        Annotated[str, Meta(description="Any learner; auto is a linear one with no negative weights (Breiman, 1996)")]
        | None
    ) = None

    @property
    def keeps_constant_columns(self) -> bool:
        return any_keeps_constant_columns(self.members)

    def fit(self, data: Encoded[Dataset], run: Run) -> StackingModel:
        blender = parse_learner(self.blender, data.x.task) if self.blender else None
        fitted, held_out, predictions = fit_members(self.members, data.x, run)
        titles = titles_of(self.members)
        if blender is None:
            baseline = baseline_of(data.x)
            return StackingModel(fitted, blend_weights(held_out, predictions, baseline, run.goal), baseline, titles)
        meta_dataset = replace(held_out, columns=_meta_features(fitted, titles, predictions, []), whole=None)
        return StackingModel(
            fitted, np.ones(len(fitted)), titles=titles, blender=fit(blender, meta_dataset, run.child("blender", 0))
        )
