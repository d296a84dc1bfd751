from functools import cached_property
from typing import Annotated, Any, Literal, TypeAlias

import numpy as np
from msgspec import Meta

from mltool.core.arrays import Bytes, Floats, Ints, are_whole, blocks, spread_sample
from mltool.core.errors import DataError, counted, listed, require_match
from mltool.encoders.neural import cells_of
from mltool.encoders.points import PointEncoder, PointMatrix
from mltool.interfaces.dataset import Dataset, Task
from mltool.interfaces.learner import Encoded, ReportTable
from mltool.interfaces.unsupervised import UnsupervisedFit, UnsupervisedLearner
from mltool.runtime.run import Run

Rule: TypeAlias = Literal["projection", "hebb"]

MOST_UNITS, MOST_PATTERNS, MOST_SWEEPS = 10_000, 10_000, 100
MATCHED_ROWS = 128
TIE = 1e-9  # A weaker field is rounding, and leaves a unit as it is.
TRIALS, NOISES = 100, (0.0, 0.1, 0.2, 0.3)


class Memories(UnsupervisedFit, frozen=True, dict=True):
    """A unit is -1 for its column's low value, 1 for its high one, and 0 for a gap."""

    patterns: Bytes  # The distinct training rows, as units plus one.
    rows: Ints  # Where each first stands, counted from one.
    rule: Rule
    names: list[str]
    values: Floats  # The low and the high value of each column.

    def __post_init__(self) -> None:
        require_match(self.patterns.shape == (len(self.rows), len(self.names)), "patterns and columns")
        require_match(self.values.shape == (2, len(self.names)) and len(self.rows), "values and columns")

    @cached_property
    def stored(self) -> Floats:
        return self.patterns.astype(np.float64) - 1

    @cached_property
    def factors(self) -> Floats:
        """A row for each unit. The weight between two units is the product of their rows."""
        axes, lengths, _ = np.linalg.svd(self.stored.T, full_matrices=False)
        kept = lengths > 1e-9 * lengths[0]
        sizes = 1 if self.rule == "projection" else lengths[kept] / len(self.names) ** 0.5
        return np.ascontiguousarray(axes[:, kept] * sizes)

    def outputs(self) -> dict[str, type]:
        kind = int if are_whole(self.values.ravel()) and np.abs(self.values).max() < 2**53 else float
        names = (f"restored_{name}" if name.startswith(("prediction", "probability_")) else name for name in self.names)
        return {"prediction": int} | dict.fromkeys(names, kind)

    def predict(self, x: PointMatrix) -> Floats:
        states = self.with_choices(np.sign(x[:]))
        return np.column_stack([self.matches(states), np.where(states > 0, self.values[1], self.values[0])])

    def with_choices(self, states: Floats) -> Floats:
        """One unit at a time follows its field, which never raises the energy, until none moves."""
        states, factors = states.copy(), self.factors
        selves = np.vecdot(factors, factors)  # No unit hears itself.
        for _ in range(MOST_SWEEPS):
            overlaps = states @ factors
            fields = overlaps @ factors.T - selves * states
            restless = np.flatnonzero(((np.abs(fields) > TIE) & (np.sign(fields) != states)).any(axis=1))
            if not len(restless):
                break
            units, overlaps = states[restless].T.copy(), overlaps[restless]
            for unit, factor, own in zip(units, factors, selves, strict=True):
                field = overlaps @ factor - own * unit
                if len(moved := np.flatnonzero((np.abs(field) > TIE) & (field * unit <= 0))):
                    changes = np.sign(field[moved]) - unit[moved]
                    unit[moved] += changes
                    overlaps[moved] += changes[:, None] * factor
            states[restless] = units.T
        return states

    def matches(self, states: Floats) -> Ints:
        """The training row that each state is, or 0."""
        sizes = np.maximum(np.count_nonzero(self.stored, axis=1), 1)
        sameness = (states[rows] @ self.stored.T == sizes for rows in blocks(len(states), MATCHED_ROWS))
        return np.concatenate([np.where(same.any(axis=1), self.rows[same.argmax(axis=1)], 0) for same in sameness])

    @cached_property
    def recalls(self) -> dict[float, float]:
        return {noise: self.recall_from(noise) for noise in NOISES}

    def recall_from(self, noise: float) -> float:
        """The share of stored rows that come back exactly when this share of their cells is flipped."""
        chosen = np.resize(np.arange(len(self.rows))[spread_sample(len(self.rows), TRIALS)], TRIALS)
        flips = np.arange(len(self.names)) < round(noise * len(self.names))
        flips = np.random.default_rng(0).permuted(np.tile(flips, (TRIALS, 1)), axis=1)
        return float(
            np.mean(self.matches(self.with_choices(self.stored[chosen] * (1 - 2 * flips))) == self.rows[chosen])
        )

    def row_metrics(self, x: Floats, outputs: Floats) -> dict[str, Floats]:
        changed = np.sign(x) * (2 * (outputs[:, 1:] == self.values[1]) - 1) < 0
        return {"recalled": (outputs[:, 0] > 0) * 1.0, "cells_changed": changed.mean(axis=1)}

    def describe(self, encoder: Any, dataset: Dataset, labels: list[str]) -> list[ReportTable]:
        rows = [{"cells_flipped": noise, "rows_recalled": share} for noise, share in self.recalls.items()]
        return [ReportTable("recall", f"Recall of the {counted(len(self.rows), 'stored row')} from noise", rows)]

    def kept_rows(self) -> int:
        return len(self.rows)


class Hopfield(UnsupervisedLearner, frozen=True):
    """Stores binary rows, and restores them from noisy or incomplete copies (Hopfield, 1982)."""

    tasks = {Task.MEMORY}
    metrics = ("recalled", "cells_changed")
    encoder = PointEncoder
    numbers_only = True
    keeps_constant_columns = True

    rule: Annotated[Rule, Meta(description="projection tells similar rows apart; hebb is the classic rule")] = (
        "projection"
    )

    def fit_encoder(self, dataset: Dataset) -> PointEncoder:
        lows, highs = _extremes(dataset)
        return PointEncoder((lows + highs) / 2, np.where(highs > lows, highs - lows, 1), [])

    def fit(self, data: Encoded[PointMatrix], run: Run) -> Memories:
        if data.x.shape[1] > MOST_UNITS:
            raise DataError(f"hopfield takes at most {MOST_UNITS:,} columns, not {data.x.shape[1]:,}")
        units = (np.sign(data.x[:]) + 1).astype(np.uint8)
        firsts = np.sort(np.unique(units, axis=0, return_index=True)[1])
        if len(firsts) > MOST_PATTERNS:
            raise DataError(f"hopfield cannot store {len(firsts):,} different rows. For so many, use -a autoencoder.")
        cells, values = cells_of(data.dataset), _extremes(data.dataset)
        between = [
            one.name
            for one, low, high in zip(cells, *values, strict=True)
            if ((one.values > low) & (one.values < high)).any()
        ]
        if between:
            run.listener.warn(f"cells are rounded to one of two values, but there are more in {listed(between, 3)}")
        model = Memories(units[firsts], firsts + 1, self.rule, [column.name for column in cells], values)
        if (recalled := model.recalls[0.1]) < 0.5:
            size = f"{counted(len(firsts), 'different row')} are too many, or too alike, for {len(cells):,} columns"
            advice = ". Try -s rule=projection." if self.rule == "hebb" else ""
            run.listener.caution(f"{1 - recalled:.0%} of the rows do not come back from 10% noise: {size}{advice}")
        return model


def _extremes(dataset: Dataset) -> Floats:
    """A column of one value takes the other from the rest of the table, if it shares the one with them."""
    found = np.array([[side.reduce(one.values) for one in cells_of(dataset)] for side in (np.fmin, np.fmax)])
    low, high = np.nan_to_num([np.fmin.reduce(found[0]), np.fmax.reduce(found[1])])
    is_lacking = ~(found[0] < found[1]) & ~((low < found[0]) & (found[0] < high))
    return np.where(is_lacking, [[low], [high]], found)
