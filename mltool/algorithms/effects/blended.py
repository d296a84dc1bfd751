"""The effects in a weighted mean of models: each member's own, turned from its scores into its predictions."""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from mltool.algorithms.effects.sampled import explainer_of
from mltool.algorithms.fitting import Fitted
from mltool.algorithms.losses import predictions
from mltool.core.arrays import Floats
from mltool.core.dataset import Dataset
from mltool.core.explainer import Explainer, Setting

LINE_POINTS = 12


def blend_explainer(members: Sequence[Fitted], shares: Floats, setting: Setting) -> Explainer:
    parts = [
        (share, member, explainer_of(member, replace(setting, share=share * (setting.share or 1))))
        for member, share in zip(members, shares.tolist(), strict=True)
        if share > 0
    ]
    base = sum(share * predictions(part.link, part.base[:, None])[0] for share, _, part in parts)

    def effects(dataset: Dataset, directions: Floats) -> Floats:
        found = (
            share * part.effects(dataset, _through_link(part, member, dataset, directions))
            for share, member, part in parts
        )
        return np.asarray(sum(found))

    return Explainer("blended", "identity", np.asarray(base), effects)


def _through_link(part: Explainer, member: Fitted, dataset: Dataset, directions: Floats) -> Floats:
    """The mean slope of the link on the line from the base to a row's scores (Sundararajan et al., 2017)."""
    if part.link == "identity":
        return directions
    scores = np.log(np.maximum(member.predict(dataset).T, 1e-300))
    if len(part.base) < len(scores):
        scores = np.diff(scores, axis=0)
    slopes = np.zeros(directions.shape)
    for point, weight in zip(*np.polynomial.legendre.leggauss(LINE_POINTS), strict=True):
        said = predictions(part.link, part.base[:, None] + (point + 1) / 2 * (scores - part.base[:, None])).T
        centre = (said * directions).sum(axis=0) if part.link == "logit" else 0
        slopes += weight / 2 * said * (directions - centre)
    return slopes[-len(part.base) :]
