"""SHAP values of a blend of models: each member's own, carried from its scores to its predictions."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from mltool.algorithms.fitting import Fitted
from mltool.algorithms.losses import predictions
from mltool.algorithms.shap.sampled import explainer_of
from mltool.core.arrays import Floats
from mltool.interfaces.dataset import Dataset
from mltool.interfaces.explainer import Background, Explainer, Link
from mltool.validation.ensemble_selection import MIN_BLEND_PROBABILITY, offset_from_baseline

QUADRATURE_POINTS = 12


class _Member(NamedTuple):
    weight: float
    fitted: Fitted
    explainer: Explainer


def _parts(members: Sequence[Fitted], weights: Floats, background: Background) -> list[_Member]:
    kinds = [type(member.learner) for member in members]
    parts = []
    for index, (member, weight, kind) in enumerate(zip(members, weights.tolist(), kinds, strict=True)):
        if weight > 0:
            effort = weight / weights.sum() * (background.share or 1)
            own = replace(background, share=effort, place=kinds[:index].count(kind), fits=kinds.count(kind))
            parts.append(_Member(weight, member, explainer_of(member, own)))
    return parts


def _at_base(part: Explainer) -> Floats:
    return predictions(part.link, part.base[:, None])


def blend_explainer(
    members: Sequence[Fitted], weights: Floats, background: Background, constant: float = 0
) -> Explainer:
    """The explainer of a weighted average of the members' predictions, plus `constant`."""
    parts = _parts(members, weights, background)
    base = sum((weight * _at_base(part)[0] for weight, _, part in parts), np.array([constant]))

    def shap_values(dataset: Dataset, directions: Floats) -> Floats:
        def of_member(member: Fitted, part: Explainer) -> Floats:
            if part.link == "identity":
                return part.shap_values(dataset, directions)
            scores = np.log(np.maximum(member.predict(dataset).T, 1e-300))
            scores = np.diff(scores, axis=0) if len(part.base) < len(scores) else scores
            return part.shap_values(dataset, _through_link(part.link, part.base, scores, directions)[-len(part.base) :])

        zeros = np.zeros((len(dataset.columns), len(dataset)))
        return sum((weight * of_member(member, part) for weight, member, part in parts), zeros)

    return Explainer("blended", "identity", base, shap_values)


def log_blend_explainer(
    members: Sequence[Fitted], weights: Floats, baseline: Floats, background: Background
) -> Explainer:
    """The explainer of a blend that weights each member's departure from the baseline, in log probabilities."""
    if len(baseline) == 1:
        return blend_explainer(members, weights, background, float(baseline[0] * (1 - weights.sum())))
    parts = _parts(members, weights, background)
    start = sum(
        (weight * offset_from_baseline(_at_base(part), baseline)[0] for weight, _, part in parts), np.log(baseline)
    )

    def shap_values(dataset: Dataset, directions: Floats) -> Floats:
        predicted = [member.predict(dataset).T for _, member, _ in parts]
        moves = (
            part.weight * offset_from_baseline(one.T, baseline).T for part, one in zip(parts, predicted, strict=True)
        )
        slopes = _through_link("logit", start, sum(moves, np.log(baseline)[:, None] + 0 * directions), directions)
        total = np.zeros((len(dataset.columns), len(dataset)))
        for (weight, _, part), probabilities in zip(parts, predicted, strict=True):
            # The slopes sum to zero, so a member's scores can stand for its log probabilities.
            own = slopes[-len(part.base) :] if part.link == "logit" else slopes * _log_slopes(part.base, probabilities)
            total += weight * part.shap_values(dataset, np.ascontiguousarray(own))
        return total

    return Explainer("blended", "identity", predictions("logit", start[:, None])[0], shap_values)


def _log_slopes(base: Floats, probabilities: Floats) -> Floats:
    """How much the logarithm of a probability changes for each unit of the probability's change from the base."""
    low = np.maximum(base[:, None], MIN_BLEND_PROBABILITY)
    high = np.maximum(probabilities, MIN_BLEND_PROBABILITY)
    is_near = np.abs(high - low) < 1e-6 * low
    return np.where(is_near, 1 / low, np.log(high / low) / np.where(is_near, 1, high - low))


def _through_link(link: Link, base: Floats, scores: Floats, directions: Floats) -> Floats:
    """The mean slope of the link on the line from the base to a row's scores (Sundararajan et al., 2017)."""
    slopes = np.zeros(directions.shape)
    for point, node_weight in zip(*np.polynomial.legendre.leggauss(QUADRATURE_POINTS), strict=True):
        predicted = predictions(link, base[:, None] + (point + 1) / 2 * (scores - base[:, None])).T
        centre = (predicted * directions).sum(axis=0) if link == "logit" else 0
        slopes += node_weight / 2 * predicted * (directions - centre)
    return slopes
