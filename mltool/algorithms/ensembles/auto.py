import itertools
import math
from collections.abc import Iterable, Iterator
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta

from mltool.algorithms.ensembles.blend import Blend
from mltool.algorithms.ensembles.contest import Contest
from mltool.algorithms.ensembles.portfolio import Candidate, Portfolio
from mltool.algorithms.ensembles.race import Track
from mltool.algorithms.fitting import OutOfFold, SelfScoring, fit
from mltool.algorithms.linear.logistic import Logistic
from mltool.algorithms.linear.ridge import Ridge
from mltool.algorithms.registry import OUT_OF_CORE, name_of
from mltool.encoders.passthrough import PassthroughEncoder
from mltool.interfaces.dataset import Dataset
from mltool.interfaces.learner import Encoded
from mltool.runtime import spill
from mltool.runtime.memory import spelled_size
from mltool.runtime.run import Run
from mltool.validation.folds import Fold, enough_folds

HELD_OUT_ROWS = 4000
WIDE_CANDIDATES = 12
MOST_CANDIDATES = 60


class Auto(SelfScoring, frozen=True):
    """A calibrated pool of boosted trees, extra trees, a neural network and a linear model. They race on the same
    held-out rows, and those that add nothing are dropped (after Caruana et al., 2004)."""

    encoder = PassthroughEncoder

    portfolio: Annotated[
        Literal["usual", "wide"], Meta(description="wide tries 12 more; --time-limit tries as many as it can")
    ] = "usual"

    def folds(self, dataset: Dataset, run: Run) -> list[Fold]:
        return enough_folds(dataset, HELD_OUT_ROWS, run.child("folds"), spare_many_classes=False)

    def fit(self, data: Encoded[Dataset], run: Run) -> Blend:
        return self.fit_and_score(data.x, run)[0]

    def fit_and_score(self, dataset: Dataset, run: Run) -> tuple[Blend, OutOfFold | None]:
        if not (folds := self.folds(dataset, run)):
            return Blend([fit(Logistic() if dataset.classes else Ridge(), dataset, run)], np.ones(1)), None
        contest = Contest(Track(dataset, folds, run), run)
        portfolio = Portfolio(dataset, len(folds) if contest.keeps_folds else 1, run)
        is_timed = run.deadline < math.inf
        further = MOST_CANDIDATES if is_timed else WIDE_CANDIDATES * (self.portfolio == "wide")
        racing = 1 if contest.keeps_folds else 0.6
        contest.enter(
            list(_able(portfolio.usual(), run)),
            run.child("usual", racing / (4 if further else 1)).within(0.95 * racing),
        )
        waiting = itertools.islice(_able(portfolio.further(), run), further)
        while heat := list(itertools.islice(waiting, 2)):
            if (spare := contest.spare_seconds()) < contest.longest_seconds() / 2:
                break
            own = run.child(heat[0].title, racing * 1.5 / further)
            contest.enter(heat, own.within(racing * spare / run.seconds_left) if is_timed else own)
        return contest.winners(run.child("final", 1 - racing)), contest.estimate()


def _able(candidates: Iterable[Candidate], run: Run) -> Iterator[Candidate]:
    for candidate in candidates:
        if (name := name_of(candidate.learner)) in OUT_OF_CORE or not spill.is_open():
            yield candidate
        else:
            run.listener.caution(f"auto left out {name}, which needs more than --memory {spelled_size(run.memory)}")
