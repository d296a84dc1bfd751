"""A weighted average of several learners, with weights that are given or found by ensemble selection."""

from itertools import compress
from typing import Annotated

import numpy as np
from msgspec import Meta

from mltool.algorithms.ensembles.blend import Blend
from mltool.algorithms.ensembles.members import (
    Members,
    any_keeps_constant_columns,
    fit_members,
    parse_members,
    shared_regression_loss,
    titles_of,
)
from mltool.algorithms.fitting import fit
from mltool.core.errors import UsageError
from mltool.core.loss import RegressionLoss
from mltool.encoders.passthrough import PassthroughEncoder
from mltool.interfaces.dataset import Dataset
from mltool.interfaces.learner import Encoded, Learner
from mltool.runtime.run import Run
from mltool.validation.ensemble_selection import greedy_weights


class WeightedAverage(Learner, frozen=True):
    """A weighted mean of several learners, by greedy ensemble selection on held-out rows (Caruana et al., 2004)."""

    encoder = PassthroughEncoder

    members: Members = None
    shares: (
        Annotated[
            list[Annotated[float, Meta(gt=0, le=1e9)]], Meta(description="A weight for each member; auto fits them")
        ]
        | None
    ) = None

    @property
    def keeps_constant_columns(self) -> bool:
        return any_keeps_constant_columns(self.members)

    @property
    def regression_loss(self) -> RegressionLoss | None:
        return shared_regression_loss(self.members)

    def fit(self, data: Encoded[Dataset], run: Run) -> Blend:
        titles = titles_of(self.members)
        if self.shares is None:
            fits, held_out, predictions = fit_members(self.members, data.x, run)
            weights = greedy_weights(held_out, predictions, run.goal)
            return Blend(list(compress(fits, weights)), weights[weights > 0], titles=list(compress(titles, weights)))
        learners = parse_members(self.members, data.x.task)
        if len(self.shares) != len(learners):
            raise UsageError(f"shares needs one number for each of the {len(learners)} members")
        fits = run.each(lambda learner, run: fit(learner, data.x, run), learners)
        return Blend(fits, np.array(self.shares) / sum(self.shares), titles=titles)
