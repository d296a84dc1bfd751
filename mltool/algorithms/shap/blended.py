"""The effects in a mean or a pool of models: each member's own, turned from its scores into its predictions."""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from mltool.algorithms.fitting import Fitted
from mltool.algorithms.losses import predictions
from mltool.algorithms.shap.sampled import explainer_of
from mltool.core.arrays import Floats
from mltool.interfaces.dataset import Dataset
from mltool.interfaces.explainer import Background, Explainer, Link
from mltool.validation.ensemble_selection import LEAST_PROBABILITY, offset_from_baseline

LINE_POINTS = 12


def _parts(members: Sequence[Fitted], shares: Floats, background: Background) -> list[tuple[float, Fitted, Explainer]]:
    kinds, parts = [type(member.learner) for member in members], []
    for index, (member, share, kind) in enumerate(zip(members, shares.tolist(), kinds, strict=True)):
        if share > 0:
            effort = share / shares.sum() * (background.share or 1)
            own = replace(background, share=effort, place=kinds[:index].count(kind), fits=kinds.count(kind))
            parts.append((share, member, explainer_of(member, own)))
    return parts


def _at_base(part: Explainer) -> Floats:
    return predictions(part.link, part.base[:, None])


def blend_explainer(members: Sequence[Fitted], shares: Floats, background: Background, rest: float = 0) -> Explainer:
    """`rest` is what the blend adds to its members' shares."""
    parts = _parts(members, shares, background)
    base = sum((share * _at_base(part)[0] for share, _, part in parts), np.array([rest]))

    def effects(dataset: Dataset, directions: Floats) -> Floats:
        def of_member(member: Fitted, part: Explainer) -> Floats:
            if part.link == "identity":
                return part.effects(dataset, directions)
            scores = np.log(np.maximum(member.predict(dataset).T, 1e-300))
            scores = np.diff(scores, axis=0) if len(part.base) < len(scores) else scores
            return part.effects(dataset, _through_link(part.link, part.base, scores, directions)[-len(part.base) :])

        nothing = np.zeros((len(dataset.columns), len(dataset)))
        return sum((share * of_member(member, part) for share, member, part in parts), nothing)

    return Explainer("blended", "identity", base, effects)


def log_blend_explainer(
    members: Sequence[Fitted], shares: Floats, baseline: Floats, background: Background
) -> Explainer:
    if len(baseline) == 1:
        return blend_explainer(members, shares, background, float(baseline[0] * (1 - shares.sum())))
    parts = _parts(members, shares, background)
    start = sum(
        (share * offset_from_baseline(_at_base(part), baseline)[0] for share, _, part in parts), np.log(baseline)
    )

    def effects(dataset: Dataset, directions: Floats) -> Floats:
        said = [member.predict(dataset).T for _, member, _ in parts]
        moves = (part[0] * offset_from_baseline(one.T, baseline).T for part, one in zip(parts, said, strict=True))
        slopes = _through_link("logit", start, sum(moves, np.log(baseline)[:, None] + 0 * directions), directions)
        total = np.zeros((len(dataset.columns), len(dataset)))
        for (share, _, part), chances in zip(parts, said, strict=True):
            # The slopes sum to zero, so a member's scores can stand for its log chances.
            own = slopes[-len(part.base) :] if part.link == "logit" else slopes * _log_slopes(part.base, chances)
            total += share * part.effects(dataset, np.ascontiguousarray(own))
        return total

    return Explainer("blended", "identity", predictions("logit", start[:, None])[0], effects)


def _log_slopes(base: Floats, chances: Floats) -> Floats:
    """How much the logarithm of a chance changes for each unit of the chance's change from the base."""
    low, high = np.maximum(base[:, None], LEAST_PROBABILITY), np.maximum(chances, LEAST_PROBABILITY)
    is_near = np.abs(high - low) < 1e-6 * low
    return np.where(is_near, 1 / low, np.log(high / low) / np.where(is_near, 1, high - low))


def _through_link(link: Link, base: Floats, scores: Floats, directions: Floats) -> Floats:
    """The mean slope of the link on the line from the base to a row's scores (Sundararajan et al., 2017)."""
    slopes = np.zeros(directions.shape)
    for point, weight in zip(*np.polynomial.legendre.leggauss(LINE_POINTS), strict=True):
        said = predictions(link, base[:, None] + (point + 1) / 2 * (scores - base[:, None])).T
        centre = (said * directions).sum(axis=0) if link == "logit" else 0
        slopes += weight / 2 * said * (directions - centre)
    return slopes
