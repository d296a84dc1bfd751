"""The default learner: it fits a portfolio of candidates and blends the best.

portfolio.py lists the candidates, candidate_training.py fits each with early stopping, and ensemble_builder.py selects
and weights them.
"""

import itertools
import math
from collections.abc import Iterable, Iterator
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta

from mltool.algorithms.ensembles.blend import Blend
from mltool.algorithms.ensembles.candidate_training import CandidateTrainer
from mltool.algorithms.ensembles.ensemble_builder import EnsembleBuilder
from mltool.algorithms.ensembles.portfolio import BlendCandidate, Portfolio
from mltool.algorithms.fitting import OutOfFold, SelfScoring, fit
from mltool.algorithms.linear.logistic import Logistic
from mltool.algorithms.linear.ridge import Ridge
from mltool.algorithms.registry import OUT_OF_CORE, name_of
from mltool.core.option_names import option
from mltool.encoders.passthrough import PassthroughEncoder
from mltool.interfaces.dataset import Dataset
from mltool.interfaces.learner import Encoded
from mltool.runtime import spill
from mltool.runtime.memory import format_size
from mltool.runtime.run import Run
from mltool.validation.folds import Fold, folds_holding_out

HELD_OUT_ROWS = 4000  # Enough to compare and weight the candidates on.
WIDE_CANDIDATES = 12  # Extra ones, with portfolio=wide.
MAX_EXTRA_CANDIDATES = 60  # With a time limit.


class Auto(SelfScoring, frozen=True):
    """A calibrated blend of boosted trees, extra trees, a neural network and a linear model. They are validated on
    the same rows, and ensemble selection drops those that add nothing (after Caruana et al., 2004)."""

    encoder = PassthroughEncoder
    keeps_monotone = True
    takes_exposure = True

    portfolio: Annotated[
        Literal["usual", "wide"],
        Meta(description=f"wide tries 12 more; {option('time_limit')} tries as many as it can"),
    ] = "usual"

    def folds(self, dataset: Dataset, run: Run) -> list[Fold]:
        return folds_holding_out(dataset, HELD_OUT_ROWS, run.child("folds"), spare_many_classes=False)

    def fit(self, data: Encoded[Dataset], run: Run) -> Blend:
        model, _ = self.fit_and_score(data.x, run)
        return model

    def fit_and_score(self, dataset: Dataset, run: Run) -> tuple[Blend, OutOfFold | None]:
        folds = self.folds(dataset, run)
        if not folds:  # The table cannot be divided, so no candidates can be compared.
            linear = fit(Logistic() if dataset.classes else Ridge(), dataset, run)
            return Blend([linear], np.ones(1)), None
        builder = EnsembleBuilder(CandidateTrainer(dataset, folds, run), run)
        portfolio = Portfolio(dataset, kept_fits=len(folds) if builder.keeps_fold_fits else 1, run=run)
        is_timed = run.deadline < math.inf
        extra_count = MAX_EXTRA_CANDIDATES if is_timed else WIDE_CANDIDATES if self.portfolio == "wide" else 0
        search_fraction = 1 if builder.keeps_fold_fits else 0.6  # Of the work. The rest is the refit on all rows.

        # A child's share is of the progress bar. Only `within` limits its time.
        default_run = run.child("usual", search_fraction / (4 if extra_count else 1)).within(0.95 * search_fraction)
        builder.add_candidates(list(_within_memory(portfolio.default_candidates(), run)), default_run)

        # Extra candidates are tried two at a time, while that leaves time for the refit.
        extras = itertools.islice(_within_memory(portfolio.extra_candidates(), run), extra_count)
        while pair := list(itertools.islice(extras, 2)):
            spare_seconds = builder.spare_seconds()
            if spare_seconds < builder.longest_seconds() / 2:
                break
            pair_run = run.child(pair[0].title, search_fraction * 1.5 / extra_count)
            if is_timed:
                pair_run = pair_run.within(search_fraction * spare_seconds / run.seconds_left)
            builder.add_candidates(pair, pair_run)
        return builder.build(run.child("final", 1 - search_fraction)), builder.out_of_fold()


def _within_memory(candidates: Iterable[BlendCandidate], run: Run) -> Iterator[BlendCandidate]:
    """Skip, with a warning, the candidates that cannot train out-of-core when the table has outgrown memory."""
    for candidate in candidates:
        if (name := name_of(candidate.learner)) in OUT_OF_CORE or not spill.is_open():
            yield candidate
        else:
            budget = f"{option('memory')} {format_size(run.memory)}"
            run.listener.caution(f"auto left out {name}, which needs more than {budget}")
