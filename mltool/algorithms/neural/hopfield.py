"""A Hopfield network: an associative memory of binary patterns."""

from functools import cached_property
from typing import Annotated, Any, Literal, TypeAlias

import numpy as np
from msgspec import Meta

from mltool.core.arrays import EXACT_INTEGERS, Bytes, Floats, Ints, are_whole, blocks, systematic_sample
from mltool.core.errors import DataError, counted, listed, require_match
from mltool.core.option_names import option
from mltool.encoders.neural import non_date_numbers
from mltool.encoders.points import PointEncoder, PointMatrix
from mltool.interfaces.dataset import Dataset, Task
from mltool.interfaces.learner import Encoded, ReportTable
from mltool.interfaces.unsupervised import UnsupervisedFit, UnsupervisedLearner
from mltool.runtime.run import Run

LearningRule: TypeAlias = Literal["projection", "hebb"]

MAX_UNITS = 10_000
MAX_PATTERNS = 10_000
MAX_SWEEPS = 100
MATCHED_ROWS = 128
MIN_FIELD = 1e-9  # A weaker field is rounding, and leaves a unit as it is.
RECALL_PROBES = 100
NOISE_LEVELS = (0.0, 0.1, 0.2, 0.3)


class HopfieldModel(UnsupervisedFit, frozen=True, dict=True):
    """A fitted Hopfield network. A unit is -1 for its column's low value, 1 for its high one, and 0 if missing."""

    patterns: Bytes  # The distinct training rows, as units plus one.
    rows: Ints  # Where each first stands, counted from one.
    rule: LearningRule
    names: list[str]
    values: Floats  # The low and the high value of each column.

    def __post_init__(self) -> None:
        require_match(self.patterns.shape == (len(self.rows), len(self.names)), "patterns and columns")
        require_match(self.values.shape == (2, len(self.names)) and len(self.rows), "values and columns")

    @cached_property
    def stored(self) -> Floats:
        """The stored patterns, as states of the units."""
        return self.patterns.astype(np.float64) - 1

    @cached_property
    def factors(self) -> Floats:
        """The weight matrix in low-rank form: the weight between two units is the dot product of their rows."""
        axes, lengths, _ = np.linalg.svd(self.stored.T, full_matrices=False)
        kept = lengths > 1e-9 * lengths[0]
        sizes = 1 if self.rule == "projection" else lengths[kept] / len(self.names) ** 0.5
        return np.ascontiguousarray(axes[:, kept] * sizes)

    def outputs(self) -> dict[str, type]:
        kind = int if are_whole(self.values.ravel()) and np.abs(self.values).max() < EXACT_INTEGERS else float
        names = (f"restored_{name}" if name.startswith(("prediction", "probability_")) else name for name in self.names)
        return {"prediction": int} | dict.fromkeys(names, kind)

    def predict(self, x: PointMatrix) -> Floats:
        states = self.converge(np.sign(x[:]))
        return np.column_stack([self.matches(states), np.where(states > 0, self.values[1], self.values[0])])

    def converge(self, states: Floats) -> Floats:
        """Return the states after asynchronous updates, which never raise the energy, until no unit changes."""
        states = states.copy()
        factors = self.factors
        self_weights = np.vecdot(factors, factors)  # Subtracted, since no unit is connected to itself.
        for _ in range(MAX_SWEEPS):
            overlaps = states @ factors
            fields = overlaps @ factors.T - self_weights * states
            unstable = np.flatnonzero(((np.abs(fields) > MIN_FIELD) & (np.sign(fields) != states)).any(axis=1))
            if not len(unstable):
                break
            units = states[unstable].T.copy()
            overlaps = overlaps[unstable]
            for unit, factor, self_weight in zip(units, factors, self_weights, strict=True):
                field = overlaps @ factor - self_weight * unit
                if len(moved := np.flatnonzero((np.abs(field) > MIN_FIELD) & (field * unit <= 0))):
                    changes = np.sign(field[moved]) - unit[moved]
                    unit[moved] += changes
                    overlaps[moved] += changes[:, None] * factor
            states[unstable] = units.T
        return states

    def matches(self, states: Floats) -> Ints:
        """Return the number of the training row that each state equals, or 0."""
        sizes = np.maximum(np.count_nonzero(self.stored, axis=1), 1)
        equalities = (states[rows] @ self.stored.T == sizes for rows in blocks(len(states), MATCHED_ROWS))
        return np.concatenate([np.where(same.any(axis=1), self.rows[same.argmax(axis=1)], 0) for same in equalities])

    @cached_property
    def recalls(self) -> dict[float, float]:
        """The recall rate at each level of noise."""
        return {noise: self.recall_from(noise) for noise in NOISE_LEVELS}

    def recall_from(self, noise: float) -> float:
        """Return the fraction of stored rows that are recalled exactly when this fraction of their cells is flipped."""
        chosen = np.resize(np.arange(len(self.rows))[systematic_sample(len(self.rows), RECALL_PROBES)], RECALL_PROBES)
        flips = np.arange(len(self.names)) < round(noise * len(self.names))
        flips = np.random.default_rng(0).permuted(np.tile(flips, (RECALL_PROBES, 1)), axis=1)
        return float(np.mean(self.matches(self.converge(self.stored[chosen] * (1 - 2 * flips))) == self.rows[chosen]))

    def row_metrics(self, x: Floats, outputs: Floats) -> dict[str, Floats]:
        changed = np.sign(x) * (2 * (outputs[:, 1:] == self.values[1]) - 1) < 0
        return {"recalled": (outputs[:, 0] > 0) * 1.0, "cells_changed": changed.mean(axis=1)}

    def describe(self, encoder: Any, dataset: Dataset, labels: list[str]) -> list[ReportTable]:
        rows = [{"cells_flipped": noise, "rows_recalled": recall_rate} for noise, recall_rate in self.recalls.items()]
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

    rule: Annotated[LearningRule, Meta(description="projection tells similar rows apart; hebb is the classic rule")] = (
        "projection"
    )

    def fit_encoder(self, dataset: Dataset) -> PointEncoder:
        lows, highs = _extremes(dataset)
        return PointEncoder((lows + highs) / 2, np.where(highs > lows, highs - lows, 1), [])

    def fit(self, data: Encoded[PointMatrix], run: Run) -> HopfieldModel:
        if data.x.shape[1] > MAX_UNITS:
            raise DataError(f"hopfield takes at most {MAX_UNITS:,} columns, not {data.x.shape[1]:,}")
        units = (np.sign(data.x[:]) + 1).astype(np.uint8)
        first_rows = np.sort(np.unique(units, axis=0, return_index=True)[1])
        if len(first_rows) > MAX_PATTERNS:
            raise DataError(
                f"hopfield cannot store {len(first_rows):,} different rows. "
                f"For so many, use {option('algorithm', 'autoencoder')}."
            )
        cells = non_date_numbers(data.dataset)
        values = _extremes(data.dataset)
        not_binary = [
            column.name
            for column, low, high in zip(cells, *values, strict=True)
            if ((column.values > low) & (column.values < high)).any()
        ]
        if not_binary:
            run.listener.warn(f"cells are rounded to one of two values, but there are more in {listed(not_binary, 3)}")
        model = HopfieldModel(
            patterns=units[first_rows],
            rows=first_rows + 1,
            rule=self.rule,
            names=[column.name for column in cells],
            values=values,
        )
        if (recalled := model.recalls[0.1]) < 0.5:
            size = f"{counted(len(first_rows), 'different row')} are too many, or too alike, for {len(cells):,} columns"
            advice = f". Try {option('settings', {'rule': 'projection'})}." if self.rule == "hebb" else ""
            run.listener.caution(f"{1 - recalled:.0%} of the rows do not come back from 10% noise: {size}{advice}")
        return model


def _extremes(dataset: Dataset) -> Floats:
    """Return the low and the high value of each column.

    A constant column whose value is the table's low or high takes the other value from the rest of the table.
    """
    extremes = np.array(
        [[side.reduce(column.values) for column in non_date_numbers(dataset)] for side in (np.fmin, np.fmax)]
    )
    low, high = np.nan_to_num([np.fmin.reduce(extremes[0]), np.fmax.reduce(extremes[1])])
    is_lacking = ~(extremes[0] < extremes[1]) & ~((low < extremes[0]) & (extremes[0] < high))
    return np.where(is_lacking, [[low], [high]], extremes)
