"""Turning observations into evenly spaced time series.

Missing and repeated times are refused, unless the `fill` option says how to impute or to aggregate them.
"""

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

MISSING_RULES = ("zero", "previous", "interpolate")
REPEATED_RULES = ("sum", "mean", "last")
_SYNONYMS = {"linear": "interpolate", "0": "zero", "ffill": "previous"}
MAX_IMPUTED_VALUES = 50_000_000


class FillRules(NamedTuple):
    """The `fill` option: how to impute a missing time's value, and how to aggregate a repeated time's values."""

    missing: str | None = None
    repeated: str | None = None

    @classmethod
    def of(cls, words: Sequence[str]) -> "FillRules":
        """Parse the option's words, of which there may be one for each rule."""
        words = [_SYNONYMS.get(word.lower(), word.lower()) for word in words]
        if unknown := [word for word in words if word not in MISSING_RULES + REPEATED_RULES]:
            raise UsageError(
                f"{option('fill')} has no {quoted(unknown[0])}. "
                f"{suggestion(unknown[0], MISSING_RULES + REPEATED_RULES)}"
            )
        chosen = [[word for word in kind if word in words] for kind in (MISSING_RULES, REPEATED_RULES)]
        if several := [rules for rules in chosen if len(rules) > 1]:
            raise UsageError(f"{option('fill')} can take only one of {listed(several[0])}")
        return cls(*(rules[0] if rules else None for rules in chosen))

    def impute(self, values: Floats) -> Floats:
        """Impute missing values from these values alone, so that nothing leaks into a backtest from its future."""
        if not (missing := np.isnan(values)).any():
            return values
        if self.missing == "zero":
            return np.where(missing, 0.0, values)
        known = np.flatnonzero(~missing)
        steps = np.arange(len(values))
        if self.missing == "previous":
            return values[np.maximum.accumulate(np.where(missing, 0, steps))]
        return np.interp(steps, known, values[known])


class SeriesSet(NamedTuple):
    """Evenly spaced time series on one timeline. Missing values are not yet imputed."""

    keys: dict[str, Values]
    names: list[str]
    values: list[Floats]  # NaN where a time is missing, which the first never is.
    last_positions: Ints  # Of each series' last time, on the timeline.
    timeline: Timeline
    fill: FillRules


class _SeriesBuilder:
    """The observations that have a value, sorted by series and time, with the checks that make them series."""

    def __init__(self, observations: Observations, timeline: Timeline, listener: Listener) -> None:
        self.observations = observations
        self.timeline = timeline
        self.listener = listener
        parts = [arrow.as_text(values).to_pylist() for values in observations.keys.values()]
        self.names = [" / ".join(key) for key in zip(*parts, strict=True)] or [observations.target]
        self.rows = timeline.order[~np.isnan(observations.values[timeline.order])]
        if not len(self.rows):
            raise DataError(f"{quoted(observations.target)} has no values")
        self.values = observations.values[self.rows]

    @property
    def series_ids(self) -> Ints:
        return self.observations.series_ids[self.rows]

    def intervals(self) -> Ints:
        """Return the distance on the timeline from each row to the next. The start of a series counts as one step."""
        return np.where(np.diff(self.series_ids) == 0, np.diff(self.timeline.positions[self.rows]), self.timeline.step)

    def _describe_first(self, is_invalid: Mask, steps_ahead: int | None = None) -> tuple[str, str]:
        """Return, for an error, the place of the row that ends the first invalid interval, and its time.

        With `steps_ahead`, the time is that many steps into the interval.
        """
        before, row = self.rows[is_invalid.argmax() :][:2].tolist()
        positions = self.timeline.positions
        time = self.timeline.spell(
            positions[row] if steps_ahead is None else positions[before] + steps_ahead * self.timeline.step
        )
        of_series = f" of {quoted(self.names[self.observations.series_ids[row]])}" if self.observations.keys else ""
        return self.observations.times.place(row), f"the time {time}{of_series}"

    def refuse_uneven(self) -> None:
        """Stop at a time that is not a whole number of steps after the one before."""
        if (uneven := self.intervals() % self.timeline.step != 0).any():
            place, time = self._describe_first(uneven)
            raise DataError(
                f"{place}: {time} falls between the steps of {self.timeline.step_name}. "
                f"A forecast needs evenly spaced times: round them, or leave such rows out with {option('where')}."
            )

    def merge_repeats(self, rule: str | None, other_rule: str | None) -> None:
        """Aggregate the values at each repeated time by the rule, or stop if there is none."""
        if not (repeats := self.intervals() == 0).any():
            return
        if rule is None:
            place, time = self._describe_first(repeats)
            raise DataError(
                f"{place}: {time} is repeated ({counted(int(repeats.sum()), 'repeat')} in all). "
                f"Tell series apart with {option('series', 'COL')}, "
                f"add a column of hours with {option('time', 'DATE,HOUR')}, "
                f"or use {option('fill', 'sum')}, mean or last{_combination_hint(other_rule, 'sum')}."
            )
        firsts = np.flatnonzero(np.append(True, ~repeats))
        counts = np.diff(firsts, append=len(self.rows))
        sums = np.add.reduceat(self.values, firsts)
        self.values = {"sum": sums, "mean": sums / counts, "last": self.values[firsts + counts - 1]}[rule]
        self.rows = self.rows[firsts]
        self.listener.note(f"{counted(int(repeats.sum()), 'repeated time')} merged by {option('fill', rule)}")

    def check_missing(self, rule: str | None, other_rule: str | None) -> None:
        """Report the missing times that the rule will impute, or stop if there is none."""
        missing = self.intervals() // self.timeline.step - 1
        if not (count := int(missing.sum())):
            return
        place, time = self._describe_first(missing > 0, steps_ahead=1)
        cause = (
            f"{place}: {time}, before this row, has no value ({count:,} missing in steps of {self.timeline.step_name})"
        )
        if count > MAX_IMPUTED_VALUES:
            raise DataError(f"{cause}. That is past the limit of {MAX_IMPUTED_VALUES:,} for {option('fill')}.")
        if rule is None:
            raise DataError(
                f"{cause}. Use {option('fill', 'zero')}, previous or interpolate"
                f"{_combination_hint(other_rule, 'zero')}."
            )
        is_mostly_imputed = count > len(self.rows) and rule != "zero"
        report = self.listener.warn if is_mostly_imputed else self.listener.note
        report(
            f"{counted(count, 'missing time')} filled by {option('fill', rule)}, beside {len(self.rows):,} known, "
            f"from {time}"
        )

    def series(self, fill: FillRules) -> SeriesSet:
        """Lay the values out with one element for each step, and NaN at the missing times."""
        step = self.timeline.step
        positions = self.timeline.positions[self.rows]
        present, firsts, counts = np.unique(self.series_ids, return_index=True, return_counts=True)
        if empty := [self.names[index] for index in np.setdiff1d(np.arange(len(self.names)), present)]:
            self.listener.warn(f"no forecast for series with no values: {listed(empty)}")
        last_positions = positions[firsts + counts - 1]
        if fill.missing == "zero":  # Where no row means none, that holds after a series' last row too.
            last_positions = last_positions + (last_positions.max() - last_positions) // step * step
        starts = starts_of((last_positions - positions[firsts]) // step + 1)
        if starts[-1] - len(positions) > MAX_IMPUTED_VALUES:
            raise DataError(f"{option('fill', 'zero')} would add more than the limit of {MAX_IMPUTED_VALUES:,} values")
        values = np.full(starts[-1], np.nan)
        steps_from_first = (positions - np.repeat(positions[firsts], counts)) // step
        values[np.repeat(starts[:-1], counts) + steps_from_first] = self.values
        keys = {name: arrow.take(column, present) for name, column in self.observations.keys.items()}
        return SeriesSet(
            keys=keys,
            names=[self.names[index] for index in present],
            values=np.split(values, starts[1:-1]),
            last_positions=last_positions,
            timeline=self.timeline,
            fill=fill,
        )


def _combination_hint(given: str | None, example: str) -> str:
    """Return the end of an error, which shows how to add a rule to the one that was `given`."""
    return f" as well, as in {option('fill', [given, example])}" if given else ""


def to_series(observations: Observations, time_type: str | None, fill: FillRules, listener: Listener) -> SeriesSet:
    """Return the observations as evenly spaced series, or stop at the first time that prevents it."""
    builder = _SeriesBuilder(
        observations, read_timeline(observations.times, time_type, observations.series_ids), listener
    )
    builder.refuse_uneven()
    builder.merge_repeats(fill.repeated, fill.missing)
    builder.check_missing(fill.missing, fill.repeated)
    series = builder.series(fill)
    if early := int((series.last_positions <= series.last_positions.max() - series.timeline.step).sum()):
        listener.note(f"{early:,} of the series end before the others; each forecast follows its own series' last time")
    return series
