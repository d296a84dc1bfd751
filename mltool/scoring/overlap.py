"""Whether test rows are as independent of the training rows as training's own held-out rows were."""

from collections.abc import Sequence

import numpy as np

from mltool.core.errors import listed, quoted
from mltool.core.option_names import option
from mltool.interfaces.dataset import Column, Numbers
from mltool.modelfile.fingerprint import entity_hashes
from mltool.modelfile.supervised import SupervisedModel

MIN_OVERLAP = 0.2


def overlap_warning(model: SupervisedModel, groups: Sequence[Column], time: Column | None) -> str | None:
    """Return a warning if many test rows share entities or times with the training rows.

    `groups` and `time` are the test rows' columns of the entity and of the time that training inferred.
    """
    cause = None
    if model.entities and groups and (overlap := model.entities.share_seen(entity_hashes(groups))) >= MIN_OVERLAP:
        cause = f"about {overlap:.0%} of the values of {listed(model.group_columns)} in these rows trained the model"
    if model.last_time is not None and isinstance(time, Numbers):
        overlap = float(np.mean(time.values <= model.last_time))
        if overlap >= MIN_OVERLAP:
            cause = f"{overlap:.0%} of these rows are no later in {quoted(time.name)} than the training rows"
    advice = f"`split {option('stratify', model.target.name)}` keeps such rows apart."
    return cause and f"{cause}, so the score is optimistic. {advice}"
