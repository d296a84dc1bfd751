"""The score on entities that training never saw, where an entity such as a shop helps to predict."""

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from mltool.algorithms.fitting import SelfScoring, cross_fit
from mltool.algorithms.registry import name_of
from mltool.algorithms.settings import created
from mltool.core.arrays import systematic_sample
from mltool.core.errors import MltoolError
from mltool.interfaces.learner import Learner
from mltool.preparation.supervised import Prepared
from mltool.runtime.run import Run
from mltool.scoring.assessment import Scores, score
from mltool.validation.folds import folds_holding_out

MOST_ROWS = 10_000
HELD_OUT_ROWS = 2000
# To fit `auto` again would double its time.
STAND_IN = {"trees": 60, "leaves": 12, "learning_rate": 0.12, "early_stopping": False, "categories": "means"}


class NewEntities(Struct, frozen=True):
    columns: list[str]
    algorithm: str  # The model's own, or the one that stands in for it.
    metrics: Scores  # With whole entities held out.
    known_metrics: Scores | None  # A stand-in's with rows held out at random, to compare with.


def score_new_entities(learner: Learner, prepared: Prepared, run: Run) -> NewEntities | None:
    """None where no entity helps. This is an extra, so a fit that fails or has no time is no error."""
    if prepared.helpful_entity is None or run.is_past_deadline:
        return None
    columns, groups = prepared.helpful_entity
    rows = np.arange(len(groups))[systematic_sample(len(groups), MOST_ROWS)]
    by_row = prepared.dataset.take(rows)
    is_replaced = isinstance(learner, SelfScoring)
    learner = created("boosting", Learner, STAND_IN) if is_replaced else learner

    def scores(by_entity: bool) -> Scores:
        folds = folds_holding_out(replace(by_row, groups=groups[rows]) if by_entity else by_row, HELD_OUT_ROWS, run)
        found = cross_fit(learner, by_row, folds, run)
        return score(
            prepared.target, prepared.scored(rows[found.rows], prepared.target.inverse_transform_y(found.predictions))
        )

    try:
        return NewEntities(columns, name_of(learner), scores(by_entity=True), scores(False) if is_replaced else None)
    except MltoolError:
        return None
