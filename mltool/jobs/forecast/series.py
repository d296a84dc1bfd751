"""Observations as evenly spaced series. Missing and repeated times are refused unless `--fill` settles them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mltool.core.arrays import Floats, Ints, Mask, starts_of
from mltool.core.errors import DataError, UsageError, counted, listed, quoted, suggestion
from mltool.core.option_names import option
from mltool.jobs.forecast.observations import Observations
from mltool.runtime.listener import Listener
from mltool.tables import arrow
from mltool.tables.arrow import Values
from mltool.tables.times.timeline import Timeline, read_timeline

FOR_MISSING = ("zero", "previous", "interpolate")
FOR_REPEATED = ("sum", "mean", "last")
MOST_FILLED = 50_000_000


class Fill(NamedTuple):
    missing: str | None = None
    repeated: str | None = None

    @classmethod
    def of(cls, words: Sequence[str]) -> "Fill":
        words = [
            {"linear": "interpolate", "0": "zero", "ffill": "previous"}.get(word.lower(), word.lower())
            for word in words
        ]
        if unknown := [word for word in words if word not in FOR_MISSING + FOR_REPEATED]:
            raise UsageError(
                f"{option('fill')} has no {quoted(unknown[0])}. {suggestion(unknown[0], FOR_MISSING + FOR_REPEATED)}"
            )
        chosen = [[word for word in kind if word in words] for kind in (FOR_MISSING, FOR_REPEATED)]
        if several := [found for found in chosen if len(found) > 1]:
            raise UsageError(f"{option('fill')} can take only one of {listed(several[0])}")
        return cls(*(found[0] if found else None for found in chosen))

    def filled(self, values: Floats) -> Floats:
        """From these values alone, so that a backtest's history takes nothing from its future."""
        if not (gaps := np.isnan(values)).any():
            return values
        if self.missing == "zero":
            return np.where(gaps, 0.0, values)
        known, steps = np.flatnonzero(~gaps), np.arange(len(values))
        if self.missing == "previous":
            return values[np.maximum.accumulate(np.where(gaps, 0, steps))]
        return np.interp(steps, known, values[known])


class SeriesSet(NamedTuple):
    keys: dict[str, Values]
    names: list[str]
    values: list[Floats]  # NaN where a time is missing, which the first never is.
    lasts: Ints  # The position of each one's last time.
    timeline: Timeline
    fill: Fill


class _Arranger:
    """The rows that have a value, by series and time."""

    def __init__(self, found: Observations, timeline: Timeline, listener: Listener) -> None:
        self.found, self.timeline, self.listener = found, timeline, listener
        parts = [arrow.as_text(values).to_pylist() for values in found.keys.values()]
        self.names = [" / ".join(key) for key in zip(*parts, strict=True)] or [found.target]
        self.rows = timeline.order[~np.isnan(found.values[timeline.order])]
        if not len(self.rows):
            raise DataError(f"{quoted(found.target)} has no values")
        self.values = found.values[self.rows]

    @property
    def owners(self) -> Ints:
        return self.found.owners[self.rows]

    def gaps(self) -> Ints:
        """In positions, before each row but the first. A new series counts as one step on."""
        return np.where(np.diff(self.owners) == 0, np.diff(self.timeline.positions[self.rows]), self.timeline.step)

    def _about(self, flawed: Mask, steps_on: int | None = None) -> tuple[str, str]:
        """The place of the row after the first flawed gap; and its time, or one some steps into the gap."""
        before, row = self.rows[flawed.argmax() :][:2].tolist()
        positions = self.timeline.positions
        time = self.timeline.spell(
            positions[row] if steps_on is None else positions[before] + steps_on * self.timeline.step
        )
        owner = f" of {quoted(self.names[self.found.owners[row]])}" if self.found.keys else ""
        return self.found.times.place(row), f"the time {time}{owner}"

    def refuse_uneven(self) -> None:
        if (uneven := self.gaps() % self.timeline.step != 0).any():
            place, time = self._about(uneven)
            raise DataError(
                f"{place}: {time} falls between the steps of {self.timeline.step_name}. "
                f"A forecast needs evenly spaced times: round them, or leave such rows out with {option('where')}."
            )

    def merge_repeats(self, rule: str | None, beside: str | None) -> None:
        if not (repeats := self.gaps() == 0).any():
            return
        if rule is None:
            place, time = self._about(repeats)
            raise DataError(
                f"{place}: {time} is repeated ({counted(int(repeats.sum()), 'repeat')} in all). "
                f"Tell series apart with {option('series', 'COL')}, "
                f"add a column of hours with {option('time')} DATE,HOUR, "
                f"or use {option('fill', 'sum')}, mean or last{_with(beside, 'sum')}."
            )
        firsts = np.flatnonzero(np.append(True, ~repeats))
        counts, sums = np.diff(firsts, append=len(self.rows)), np.add.reduceat(self.values, firsts)
        self.values = {"sum": sums, "mean": sums / counts, "last": self.values[firsts + counts - 1]}[rule]
        self.rows = self.rows[firsts]
        self.listener.note(f"{counted(int(repeats.sum()), 'repeated time')} merged by {option('fill', rule)}")

    def check_missing(self, rule: str | None, beside: str | None) -> None:
        missing = self.gaps() // self.timeline.step - 1
        if not (count := int(missing.sum())):
            return
        place, time = self._about(missing > 0, steps_on=1)
        cause = (
            f"{place}: {time}, before this row, has no value ({count:,} missing in steps of {self.timeline.step_name})"
        )
        if count > MOST_FILLED:
            raise DataError(f"{cause}. That is past the limit of {MOST_FILLED:,} for {option('fill')}.")
        if rule is None:
            raise DataError(f"{cause}. Use {option('fill', 'zero')}, previous or interpolate{_with(beside, 'zero')}.")
        is_mostly_made_up = count > len(self.rows) and rule != "zero"
        say = self.listener.warn if is_mostly_made_up else self.listener.note
        say(
            f"{counted(count, 'missing time')} filled by {option('fill', rule)}, beside {len(self.rows):,} known, "
            f"from {time}"
        )

    def series(self, fill: Fill) -> SeriesSet:
        step, positions = self.timeline.step, self.timeline.positions[self.rows]
        present, firsts, counts = np.unique(self.owners, return_index=True, return_counts=True)
        if empty := [self.names[index] for index in np.setdiff1d(np.arange(len(self.names)), present)]:
            self.listener.warn(f"no forecast for series with no values: {listed(empty)}")
        lasts = positions[firsts + counts - 1]
        if fill.missing == "zero":  # Where no row means none, that holds after a series' last row too.
            lasts = lasts + (lasts.max() - lasts) // step * step
        starts = starts_of((lasts - positions[firsts]) // step + 1)
        if starts[-1] - len(positions) > MOST_FILLED:
            raise DataError(f"{option('fill', 'zero')} would add more than the limit of {MOST_FILLED:,} values")
        values = np.full(starts[-1], np.nan)
        values[np.repeat(starts[:-1], counts) + (positions - np.repeat(positions[firsts], counts)) // step] = (
            self.values
        )
        keys = {name: arrow.take(column, present) for name, column in self.found.keys.items()}
        return SeriesSet(
            keys, [self.names[index] for index in present], np.split(values, starts[1:-1]), lasts, self.timeline, fill
        )


def _with(given: str | None, example: str) -> str:
    return f" as well, as in {option('fill', given)},{example}" if given else ""


def arrange(found: Observations, time_type: str | None, fill: Fill, listener: Listener) -> SeriesSet:
    arranger = _Arranger(found, read_timeline(found.times, time_type, found.owners), listener)
    arranger.refuse_uneven()
    arranger.merge_repeats(fill.repeated, fill.missing)
    arranger.check_missing(fill.missing, fill.repeated)
    series = arranger.series(fill)
    if early := int((series.lasts <= series.lasts.max() - series.timeline.step).sum()):
        listener.note(f"{early:,} of the series end before the others; each forecast follows its own series' last time")
    return series
