"""Which of the learners that have raced earn a place in the pool, and the model that they make."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from msgspec.structs import astuple, replace

from mltool.algorithms.ensembles.blend import Blend
from mltool.algorithms.ensembles.portfolio import Candidate
from mltool.algorithms.ensembles.race import Finisher, Track
from mltool.algorithms.fitting import Fitted, OutOfFold, fit
from mltool.core.arrays import Floats
from mltool.core.errors import MltoolError
from mltool.runtime.run import Goal, Run
from mltool.validation.ensemble_selection import baseline_of, blend_weights, blended

LEAST_SHARE = 0.05  # Of all the shares. A member with less is not worth its time at prediction.
MOST_BYTES = 17_000_000  # Of arrays, which take a third more in a file.
REFIT_COST = 1.5  # Of the time that one fold took.


class Entrant(NamedTuple):
    title: str
    finisher: Finisher
    size: int  # The bytes that it would take in the model.


class Contest:
    def __init__(self, track: Track, run: Run) -> None:
        self._track, self._run = track, run
        # A held-out row has no part in its own baseline either, which matters where the target drifts in time.
        targets = replace(track.dataset, columns=[])
        each = [baseline_of(targets.take(fold.train)) for fold in track.folds]
        self._baselines = np.repeat(each, [len(fold.held_out) for fold in track.folds], axis=0)
        self._entrants: list[Entrant] = []
        # Where every row is held out once, the fits on folds have seen them all, and do better together than a refit.
        self.keeps_folds = len(track.rows) == len(track.dataset)

    def enter(self, candidates: Sequence[Candidate], run: Run) -> None:
        def race(candidate: Candidate, own: Run) -> Entrant | MltoolError:
            if own.is_late and candidate is not candidates[-1]:
                return MltoolError("no time was left")
            try:
                finisher = self._track.race(candidate.learner, own.muted())
            except MltoolError as failure:  # One that diverges or refuses the table leaves the field to the rest.
                return failure
            return Entrant(candidate.title, finisher, _bytes(finisher.fits[: None if self.keeps_folds else 1]))

        results = run.each(race, candidates)
        self._entrants += [
            one for one in results if isinstance(one, Entrant) and np.isfinite(one.finisher.predictions).all()
        ]
        if not self._entrants:
            raise next(
                (one for one in results if isinstance(one, MltoolError)), MltoolError("no model could be fitted")
            )

    def longest_seconds(self) -> float:
        return max(entrant.finisher.seconds for entrant in self._entrants)

    def spare_seconds(self) -> float:
        if self._run.deadline == math.inf:
            return math.inf
        return 0.95 * self._run.seconds_left - self._refit_seconds(self._chosen(slice(None), Goal())[0])

    def _refit_seconds(self, entrants: list[Entrant]) -> float:
        each = [REFIT_COST * entrant.finisher.seconds / len(self._track.folds) for entrant in entrants]
        return 0 if self.keeps_folds else max(*each, sum(each) / min(self._run.lanes, len(each)))

    def _chosen(self, rows: slice | np.ndarray, goal: Goal) -> tuple[list[Entrant], Floats]:
        """The entrants that earn a place on these held-out rows, and their shares."""
        entrants, truth = self._entrants, self._track.truth.take(rows)
        while True:
            shares = blend_weights(
                truth, [one.finisher.predictions[rows] for one in entrants], self._baselines[rows], goal
            )
            is_kept = shares >= min(LEAST_SHARE * shares.sum(), shares.max())
            if is_kept.all() and len(entrants) > 1 and sum(one.size for one in entrants) > MOST_BYTES:
                is_kept[np.argmin(shares / [one.size for one in entrants])] = False
            if is_kept.all():
                return entrants, shares
            entrants = list(itertools.compress(entrants, is_kept))

    def estimate(self) -> OutOfFold:
        track = self._track

        def by_the_others(part: np.ndarray) -> Floats:
            others = np.setdiff1d(np.arange(len(track.rows)), part, assume_unique=True)
            entrants, shares = (
                self._chosen(others, self._run.goal) if len(others) else (self._entrants[-1:], np.ones(1))
            )
            return blended([entrant.finisher.predictions[part] for entrant in entrants], shares, self._baselines[part])

        predictions = np.concatenate(list(self._run.for_cells(len(track.rows)).map(by_the_others, track.parts)))
        return OutOfFold(track.rows[np.concatenate(track.parts)], predictions, [])

    def winners(self, run: Run) -> Blend:
        entrants, shares = self._chosen(slice(None), run.goal)
        if self.keeps_folds:
            fits = [entrant.finisher.fits for entrant in entrants]
        elif self._refit_seconds(entrants) < run.seconds_left:
            fits = run.each(lambda one, own: [fit(one.finisher.learner, self._track.dataset, own.muted())], entrants)
        else:
            run.listener.caution("--time-limit left no time to learn from the held-out rows too")
            fits = [entrant.finisher.fits[-1:] for entrant in entrants]
        counts = [len(own) for own in fits]
        titles = [entrant.title for entrant, own in zip(entrants, fits, strict=True) for _ in own]
        return Blend(
            list(itertools.chain(*fits)), np.repeat(shares / counts, counts), baseline_of(self._track.dataset), titles
        )


def _bytes(value: object) -> int:
    if isinstance(value, Fitted):
        return _bytes([value.encoder, value.model])
    if isinstance(value, Struct | dict):
        return _bytes(astuple(value) if isinstance(value, Struct) else list(value.values()))
    return sum(map(_bytes, value)) if isinstance(value, list | tuple) else getattr(value, "nbytes", 8)
