"""Whether test rows are as independent of the training rows as training's own held-out rows were."""

import shlex
from collections.abc import Sequence

import numpy as np

from mltool.core.errors import listed, quoted
from mltool.interfaces.dataset import Column, Numbers
from mltool.modelfile.fingerprint import entity_hashes
from mltool.modelfile.supervised import SupervisedModel

LEAST_SHARE = 0.2


def overlap_warning(model: SupervisedModel, groups: Sequence[Column], time: Column | None) -> str | None:
    """`groups` and `time` are the test rows' columns of the entity and of the time that training inferred."""
    cause = None
    if model.entities and groups and (share := model.entities.share_seen(entity_hashes(groups))) >= LEAST_SHARE:
        cause = f"about {share:.0%} of the values of {listed(model.group_columns)} in these rows trained the model"
    if model.last_time is not None and isinstance(time, Numbers):
        share = float(np.mean(time.values <= model.last_time))
        if share >= LEAST_SHARE:
            cause = f"{share:.0%} of these rows are no later in {quoted(time.name)} than the training rows"
    advice = f"`split --stratify {shlex.quote(model.target.name)}` keeps such rows apart."
    return cause and f"{cause}, so the score is optimistic. {advice}"
