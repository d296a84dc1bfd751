"""Costly evaluations, each made once."""

import time
from collections.abc import Callable, Iterable

from msgspec import Struct, field
from msgspec.structs import replace

from mltool.algorithms.search.loop import Turn
from mltool.core.errors import DataError, counted
from mltool.core.run import Run

FAILURES_TO_GIVE_UP = 10


class Trial(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    outputs: dict[str, float] = field(default_factory=dict)  # Only the finite ones.
    failure: str | None = None
    killed: bool = False  # By a signal, which may have been meant for the whole job.
    number: int = 0  # The evaluations that came before it.


class Memo:
    def __init__(self, measure: Callable[[str, Turn], Trial | None], run: Run) -> None:
        """`measure` gets a point's key on a worker thread, and gives None if the deadline cut it short."""
        self._measure, self._run = measure, run
        self.trials: dict[str, Trial] = {}
        self.after_trial: Callable[[], None] = lambda: None

    def fill(self, keys: Iterable[str], turn: Turn) -> int:
        """Measure as many of the new keys as the turn allows, and count them.

        A trial that a checkpoint kept from this very generation is not made again, but is counted.
        """
        due = [key for key in dict.fromkeys(keys) if key not in self.trials or self.trials[key].number >= turn.spent]
        spent = 0
        for is_done in self._run.map(lambda job: self._try(*job, turn), enumerate(due[: turn.allowance], turn.spent)):
            spent += is_done
            if turn.spent + spent == FAILURES_TO_GIVE_UP:
                self.refuse_only_failures()
        return spent

    def _try(self, number: int, key: str, turn: Turn) -> bool:
        if key not in self.trials and time.monotonic() < turn.deadline and (trial := self._measure(key, turn)):
            self.trials[key] = replace(trial, number=number)
            self.after_trial()
        return key in self.trials

    def in_order(self) -> dict[str, Trial]:
        """As they were asked for, whichever thread finished first."""
        return dict(sorted(self.trials.copy().items(), key=lambda item: item[1].number))

    def worth_keeping(self, settled: int) -> dict[str, Trial]:
        """For a checkpoint: nothing while every run fails, and no run that was cut down with the job."""
        trials = {key: one for key, one in self.in_order().items() if one.number < settled or not one.killed}
        return {} if all(trial.failure for trial in trials.values()) else trials

    def refuse_only_failures(self) -> None:
        failures = [trial.failure for trial in self.in_order().values()][:FAILURES_TO_GIVE_UP]
        if failures and all(failures):
            raise DataError(f"the first {counted(len(failures), 'run')} all failed. The first one {failures[0]}")
