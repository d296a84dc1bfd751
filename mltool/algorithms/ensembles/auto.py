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
from mltool.algorithms.ensembles.portfolio import (
    BlendCandidate,
    Portfolio,
    lengthened,
    linear_learner,
    network_candidate,
)
from mltool.algorithms.exportable import EXPORTABLE
from mltool.algorithms.fitting import OutOfFold, SelfScoring, fit, is_fitted_once
from mltool.algorithms.neural.mlp import MultilayerPerceptron
from mltool.algorithms.registry import OUT_OF_CORE, SHARDED, name_of
from mltool.core.option_names import option
from mltool.encoders.passthrough import PassthroughEncoder
from mltool.interfaces.dataset import Dataset
from mltool.interfaces.learner import Encoded
from mltool.runtime import spill
from mltool.runtime.memory import format_size
from mltool.runtime.run import Run
from mltool.validation.folds import Fold, folds_holding_out, one_fold

HELD_OUT_ROWS = 4000  # Enough to compare and weight the candidates on.
WIDE_CANDIDATES = 12  # Extra ones, with portfolio=wide.
MAX_EXTRA_CANDIDATES = 60  # With a time limit.
FEW_TREES = 60  # Where boosting needs fewer, there is little that it leaves to learn.
PROMISING_WEIGHT = 0.2
NONLINEAR_LOSS = 0.88  # Longer training pays only where the blend has less than this fraction of a linear model's loss.
LENGTHENING = 4  # Times the epochs of the round before.
MIN_GAIN = 0.03  # The fraction of the loss that a round must remove, for the next to be tried.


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
        if is_fitted_once(dataset):
            return one_fold(dataset, run)
        return folds_holding_out(dataset, HELD_OUT_ROWS, run.child("folds"), spare_many_classes=False)

    def fit(self, data: Encoded[Dataset], run: Run) -> Blend:
        model, _ = self.fit_and_score(data.x, run)
        return model

    def fit_and_score(self, dataset: Dataset, run: Run) -> tuple[Blend, OutOfFold | None]:
        folds = self.folds(dataset, run)
        if not folds:  # The table cannot be divided, so no candidates can be compared.
            return Blend([fit(linear_learner(dataset), dataset, run)], np.ones(1)), None
        builder = self._search(dataset, folds, run)
        blend = builder.build(run.child("final", 1 - _search_fraction(builder)))
        if dataset.shards and any(name_of(member.learner) not in SHARDED for member in blend.members):
            run.listener.note("the blend's neural network learned from the sample alone")
        return blend, builder.out_of_fold()

    def cross_validate(self, dataset: Dataset, folds: list[Fold], run: Run) -> OutOfFold:
        """Return the blend's out-of-fold predictions for these folds, and build no model."""
        return self._search(dataset, folds, run).out_of_fold()

    def _search(self, dataset: Dataset, folds: list[Fold], run: Run) -> EnsembleBuilder:
        """Train the portfolio's candidates on the folds."""
        builder = EnsembleBuilder(CandidateTrainer(dataset, folds, run), run)
        portfolio = Portfolio(dataset, kept_fits=len(folds) if builder.keeps_fold_fits else 1, run=run)
        is_timed = run.deadline < math.inf
        extra_count = MAX_EXTRA_CANDIDATES if is_timed else WIDE_CANDIDATES if self.portfolio == "wide" else 0
        search_fraction = _search_fraction(builder)

        # A child's share is of the progress bar. Only `within` limits its time.
        default_run = run.child("usual", search_fraction / (4 if extra_count else 1)).within(0.95 * search_fraction)
        network = portfolio.network()
        if dataset.is_large:
            _race(portfolio, builder, dataset, default_run)
        else:
            *others, linear = _usable(portfolio.default_candidates(), dataset, run)
            quick_run = default_run.child("quick", 0.5)
            if is_timed:
                # The blend falls back on the linear model, so the others must not use up its time.
                builder.add_candidates([linear], default_run.child("linear", 0.05))
                builder.add_candidates(others, quick_run)
            else:
                builder.add_candidates([*others, linear], quick_run)
            if builder.loss() < NONLINEAR_LOSS * builder.loss_of(linear):
                rounds = portfolio.most_lengthenings(is_timed)
                network = _lengthen_network(portfolio, builder, dataset, rounds, default_run.child("longer", 0.5))

        # Extra candidates are tried two at a time, while that leaves time for the refit.
        extras = itertools.islice(_usable(portfolio.extra_candidates(network), dataset, run), extra_count)
        while pair := list(itertools.islice(extras, 2)):
            spare_seconds = builder.spare_seconds()
            if spare_seconds < builder.longest_seconds() / 2:
                break
            pair_run = run.child(pair[0].title, search_fraction * 1.5 / extra_count)
            if is_timed:
                pair_run = pair_run.within(search_fraction * spare_seconds / run.seconds_left)
            builder.add_candidates(pair, pair_run)
        return builder


def _search_fraction(builder: EnsembleBuilder) -> float:
    """Return the fraction of the work that training candidates takes. The rest is the refit on all rows."""
    return 1 if builder.keeps_fold_fits else 0.6


def _lengthen_network(
    portfolio: Portfolio, builder: EnsembleBuilder, dataset: Dataset, rounds: int, run: Run
) -> MultilayerPerceptron:
    """Train the network for ever longer while the blend gains by it, and return the last one that paid."""
    leader = portfolio.network()
    rivals = portfolio.rival_networks()
    for number in range(rounds):
        longer = {network_candidate(one): one for one in (lengthened(rival, LENGTHENING) for rival in rivals)}
        if not any(_usable(longer, dataset, run)) or builder.spare_seconds() < LENGTHENING * builder.longest_seconds():
            break
        loss_before = builder.loss()
        builder.add_candidates(list(longer), run.child(number, 1 / rounds))
        if builder.loss() > (1 - MIN_GAIN) * loss_before:
            break
        leader = longer[max(longer, key=builder.weight_of)]
        rivals = [leader]
    return leader


def _race(portfolio: Portfolio, builder: EnsembleBuilder, dataset: Dataset, run: Run) -> None:
    """Train a large table's candidates one at a time, and spend more only on the kinds that earn weight."""

    def add(candidate: BlendCandidate) -> None:
        if not run.is_past_deadline and (usable := list(_usable([candidate], dataset, run))):
            builder.add_candidates(usable, run.child(candidate.title, 0.2))

    boosting = BlendCandidate("default settings", portfolio.default_boosting())
    builder.add_candidates([boosting], run.child(boosting.title, 0.4))
    if getattr(builder.first_model(), "rounds", 0) < FEW_TREES:
        return
    pilot = portfolio.smooth_pilot()
    add(pilot)
    if builder.weight_of(pilot) >= PROMISING_WEIGHT and (longer := portfolio.after_pilot()):
        add(longer)
    if builder.weight_of(boosting) >= 0.5:
        add(portfolio.large_random_trees())


def _usable(candidates: Iterable[BlendCandidate], dataset: Dataset, run: Run) -> Iterator[BlendCandidate]:
    """Skip the candidates that cannot honour an option and, with a warning, those that lack memory."""
    for candidate in candidates:
        learner = candidate.learner
        if (dataset.monotone and not learner.keeps_monotone) or (dataset.is_rate and not learner.takes_exposure):
            continue
        if run.exportable and name_of(learner) not in EXPORTABLE[run.exportable]:
            continue
        if (name := name_of(learner)) in OUT_OF_CORE or not (spill.is_open() or dataset.shards):
            yield candidate
        elif not dataset.shards:  # A long table never has it, so that the cap changes nothing.
            budget = f"{option('memory')} {format_size(run.memory)}"
            run.listener.caution(f"auto left out {name}, which needs more than {budget}")
