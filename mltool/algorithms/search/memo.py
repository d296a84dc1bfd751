"""Costly evaluations, each made once."""

import time
from collections.abc import Callable, Sequence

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
    number: int = 0


class Memo:
    def __init__(self, measure: Callable[[str, Turn], Trial | None], run: Run) -> None:
        """`measure` gets a point's key on a worker thread, and gives None if the deadline cut it short."""
        self._measure, self._run = measure, run
        self.trials: dict[str, Trial] = {}
        self.after_trial: Callable[[], None] = lambda: None

    def fill(self, keys: Sequence[str | None], turn: Turn) -> tuple[int, int]:
        """Measure the new keys. Returns how many of the keys, from the first on, are done, and at what cost.

        A trial that a checkpoint kept from this very generation is not made again, but is paid for.
        """
        due = [
            key for key in dict.fromkeys(keys) if key and self.trials.get(key, Trial(number=2**62)).number >= turn.spent
        ]
        spent = 0
        for trial in self._run.map(
            lambda index: self._trial(due[index], turn.spent + index, turn), range(min(len(due), turn.allowance))
        ):
            if trial is None:
                break
            spent += 1
            if turn.spent + spent == FAILURES_TO_GIVE_UP:
                self.refuse_only_failures(FAILURES_TO_GIVE_UP)
        return (keys.index(due[spent]) if spent < len(due) else len(keys)), spent

    def _trial(self, key: str, number: int, turn: Turn) -> Trial | None:
        if key not in self.trials and time.monotonic() < turn.deadline and (trial := self._measure(key, turn)):
            self.trials[key] = replace(trial, number=number)
            self.after_trial()
        return self.trials.get(key)

    def first(self, count: int) -> dict[str, Trial]:
        """In the order in which they were asked for, whichever thread finished first."""
        ordered = sorted(self.trials.copy().items(), key=lambda item: item[1].number)
        return {key: trial for key, trial in ordered if trial.number < count}

    def failures(self, count: int) -> list[str]:
        return [trial.failure for trial in self.first(count).values() if trial.failure]

    def worth_keeping(self, settled: int) -> dict[str, Trial]:
        """For a checkpoint: nothing while every run fails, and no run that was cut down with the job."""
        trials = {key: one for key, one in self.first(2**62).items() if one.number < settled or not one.killed}
        return {} if all(trial.failure for trial in trials.values()) else trials

    def refuse_only_failures(self, count: int) -> None:
        if count and len(failures := self.failures(count)) == count:
            raise DataError(f"the first {counted(len(failures), 'run')} all failed. The first one {failures[0]}")
