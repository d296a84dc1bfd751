"""The cold-start score: on entities, such as shops, that training never saw, where the entity helps to predict."""

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from mltool.algorithms.fitting import SelfScoring, cross_fit
from mltool.algorithms.registry import name_of
from mltool.algorithms.settings import created
from mltool.core.arrays import systematic_sample
from mltool.core.errors import MltoolError
from mltool.interfaces.learner import Learner
from mltool.preparation.supervised import SupervisedData
from mltool.runtime.run import Run
from mltool.scoring.assessment import Scores, score
from mltool.validation.folds import folds_holding_out

MAX_ROWS = 10_000
HELD_OUT_ROWS = 2000
# The settings of a quick boosting that stands in for `auto`, since to fit that again would double its time.
STAND_IN_SETTINGS = {"trees": 60, "leaves": 12, "learning_rate": 0.12, "early_stopping": False, "categories": "means"}


class NewEntityScores(Struct, frozen=True):
    """The metrics on new entities."""

    columns: list[str]  # Those that name the entity.
    algorithm: str  # The model's own, or the one that stands in for it.
    metrics: Scores  # With whole entities held out.
    known_metrics: Scores | None  # A stand-in's with rows held out at random, to compare with.


def score_new_entities(learner: Learner, prepared: SupervisedData, run: Run) -> NewEntityScores | None:
    """Cross-validate by entity on a sample of the rows, or return None if no entity helps.

    This is an extra, so a fit that fails or has no time is no error.
    """
    if (entity := prepared.helpful_entity) is None or run.is_past_deadline:
        return None
    rows = np.arange(len(entity.groups))[systematic_sample(len(entity.groups), MAX_ROWS)]
    sample = prepared.dataset.take(rows)
    has_stand_in = isinstance(learner, SelfScoring) and not prepared.target.levels
    if has_stand_in:
        learner = created("boosting", Learner, STAND_IN_SETTINGS)

    def cross_validate(*, by_entity: bool) -> Scores:
        to_split = replace(sample, groups=entity.groups[rows]) if by_entity else sample
        out_of_fold = cross_fit(learner, sample, folds_holding_out(to_split, HELD_OUT_ROWS, run), run)
        predictions = prepared.target.inverse_transform_y(out_of_fold.predictions)
        return score(prepared.target, prepared.scored(rows[out_of_fold.rows], predictions))

    try:
        return NewEntityScores(
            columns=entity.columns,
            algorithm=name_of(learner),
            metrics=cross_validate(by_entity=True),
            known_metrics=cross_validate(by_entity=False) if has_stand_in else None,
        )
    except MltoolError:
        return None
