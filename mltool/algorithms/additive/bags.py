"""Bagged boosting of additive terms. The bags' mean is the model, and their spread gives its standard errors.

The rows are cut at random into equal parts, several times over, and each part is a bag. A round of boosting takes
one histogram of a bag's rows, from which kernels/additive.py grows many small trees.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from mltool.algorithms.additive.model import AdditiveModel
from mltool.algorithms.additive.terms import Grid, Term
from mltool.algorithms.losses import Loss
from mltool.algorithms.trees.shard import BoostingShard
from mltool.core.arrays import Bytes, Floats, Ints, Rows, starts_of
from mltool.encoders.tree import TreeFeature, monotone_directions
from mltool.interfaces.dataset import Dataset
from mltool.interfaces.learner import Encoded
from mltool.kernels.additive import grow_trees, take_step
from mltool.runtime import spill
from mltool.runtime.run import Run
from mltool.validation import parts

BAG_ROWS = 50_000  # A table with more than twice as many is cut into more parts than two, and fewer times.
CYCLE_GROWTH = 1.1  # From round to round.
MAX_CYCLES = 16
CHANCE_CHI_SQUARED = 10  # Noise takes about one bin in 600 past it.
MAX_BIAS_CYCLES = 100
MAX_LINK_STEP = 1.0  # In a round. Beyond it, the loss is far from the parabola that the trees were fitted to.


class TreeRules(NamedTuple):
    """The hyperparameters of the trees."""

    learning_rate: float
    smoothing: float
    min_leaf: int
    penalty: float


class Histogram(NamedTuple):
    """A bag's sums for one output, in the form that the kernels take."""

    sums: Ints
    limits: tuple[int, float, int]
    noise_gain: float  # What a leaf gains on average where its rows' gradients are only noise.
    value_unit: float  # Turns a ratio of its gradients and hessians into the units of the scores.


class Bag(BoostingShard):
    """Some of the rows, with their cell of each term and their running scores."""

    def __init__(self, cells: Bytes, dataset: Dataset, rows: Rows, scores: Floats) -> None:
        """`cells` and `scores` are those of these rows."""
        super().__init__(
            first_row=0,
            bins=[cells],
            features=len(cells),
            y=dataset.y[rows],
            weights=None if dataset.weights is None else dataset.weights[rows],
            start=np.zeros(len(scores)),
            trees_per_round=len(scores),
            gradient_scale=float(np.abs(dataset.y).max()) or 1.0,
            nodes=1,
        )
        self._scores[:] = scores

    def histogram(self, output: int, absolute_sums: Floats, offsets: Ints, rules: TreeRules) -> Histogram:
        """Sum the derivatives in each cell. `absolute_sums` are that output's, from `differentiate`."""
        rows = len(self.y)
        count_bits = rows.bit_length()
        gradient_unit, hessian_unit = (
            np.maximum(absolute_sums, 1e-100) / 2.0 ** np.array([58, 60 - count_bits])
        ).tolist()
        sums = self.sum_root(output, (gradient_unit, hessian_unit, count_bits), (0, rows, 1.0, 0.0), offsets)[0]
        penalty = rules.penalty * 2 ** (60 - count_bits) / rows + 1
        squares = float(np.square(self._derivatives[output, ::2], dtype=np.float64).sum())
        return Histogram(
            sums=sums,
            limits=(rules.min_leaf, penalty, count_bits),
            noise_gain=squares / gradient_unit**2 / 2 ** (60 - count_bits),
            value_unit=gradient_unit * self.gradient_scale / hessian_unit,
        )

    def take_step(self, output: int, step: Floats, offsets: Ints) -> Floats:
        """Add as much of a step to the scores as lowers the loss, and return that much."""
        return step * take_step(self.arrays, output, self.gradient_scale, offsets, step, self._scores[output])


def bag_rows(dataset: Dataset, bags: int, run: Run) -> list[list[Ints]]:
    """Return the rows of each part, for each cut of the table. A group stays whole, unless it is the only one."""
    groups = dataset.groups if dataset.groups is not None and np.ptp(dataset.groups) else None
    units = len(dataset) if groups is None else len(np.unique(groups))
    count = min(max(2, (dataset.table_rows or len(dataset)) // BAG_ROWS), bags, units)
    strata = dataset.y.astype(np.int64) if dataset.classes else None
    random = run.random()
    cuts = (parts.at_random(len(dataset), [1] * count, random, strata, groups) for _ in range(bags // count))
    return [[np.flatnonzero(cut == part) for part in range(count)] for cut in cuts]


def offsets_of(grids: Sequence[Grid]) -> Ints:
    """Return where each term's cells start in a histogram."""
    return starts_of(np.array([np.prod(grid.shape) for grid in grids]))


class BaggedBooster:
    """Fits further terms to what a model has left unexplained, in all the bags side by side."""

    def __init__(
        self,
        model: AdditiveModel,
        grids: list[Grid],
        data: Encoded[list[TreeFeature]],
        *,
        loss: Loss,
        rules: TreeRules,
        bags: int,
        run: Run,
    ) -> None:
        self.rounds = 0
        self._cycles = 0
        self._model = model
        self._grids = grids
        self._loss = loss
        self._rules = rules
        self._offsets = offsets_of(grids)
        cuts = bag_rows(data.dataset, bags, run.child("bags"))
        self._parts = len(cuts[0])
        self._run = run.for_cells(len(cuts[0][0]) * len(grids) // 4)

        cells = spill.empty((len(grids), len(data.y)), np.uint8)
        weights = data.dataset.row_weights()
        self._shares = []
        for grid, own_cells in zip(grids, cells, strict=True):
            own_cells[:] = grid.cells(data.x)
            self._shares.append(np.bincount(own_cells, weights, np.prod(grid.shape)) / weights.sum())
        scores = model.scores(data.x)
        self._bags = [
            Bag(cells.take(rows, axis=1), data.dataset, rows, scores[:, rows]) for cut in cuts for rows in cut
        ]
        self.tables = np.zeros((len(self._bags), len(scores), self._offsets[-1]))
        self._stands_out = np.zeros(self.tables.shape, bool)

        firsts = [grid.features[0] for grid in grids]
        self._directions = monotone_directions(data.x, data.dataset)[firsts]
        is_category = np.array([len(grid.features) == 1 and data.x[grid.features[0]].categories > 0 for grid in grids])
        widths = np.array([grid.shape[1] if len(grid.features) == 2 else 0 for grid in grids])
        self._layout = (self._offsets, is_category, self._directions, widths)
        if data.held_out:
            self._held_out_scores = model.scores(data.held_out.x)
            self._held_out_cells = [grid.cells(data.held_out.x) for grid in grids]

    def add_round(self) -> None:
        """Boost every bag once. Later rounds have more trees, since each finds less."""
        self._boost(int(min(CYCLE_GROWTH**self.rounds, MAX_CYCLES)))
        self.rounds += 1

    def _boost(self, cycles: int) -> None:
        """Add so many cycles of trees to each bag's tables."""
        rules = self._rules
        rates = (rules.learning_rate * rules.smoothing, rules.learning_rate * (1 - rules.smoothing))

        def boost(index: int) -> None:
            bag = self._bags[index]
            for output, absolute_sums in enumerate(bag.differentiate(self._loss, len(bag.y))):
                histogram = bag.histogram(output, absolute_sums, self._offsets, rules)
                seed = self._run.child((self._cycles, index, output)).seed
                table = self.tables[index, output]
                grown = table / histogram.value_unit
                single_bins = (CHANCE_CHI_SQUARED * histogram.noise_gain, self._stands_out[index, output])
                grow_trees(histogram.sums, self._layout, histogram.limits, single_bins, (cycles, *rates, seed), grown)
                step = grown * histogram.value_unit - table
                if self._loss.link != "identity":
                    step.clip(-MAX_LINK_STEP, MAX_LINK_STEP, out=step)
                table += bag.take_step(output, step, self._offsets)

        list(self._run.map(boost, range(len(self._bags))))
        self._cycles += cycles

    def held_out_scores(self) -> Floats:
        """Return the raw scores of the validation rows, by the mean of the bags."""
        means = self.tables.mean(axis=0)
        scores = self._held_out_scores.copy()
        for first, cells in zip(self._offsets, self._held_out_cells, strict=False):
            scores += means[:, first:].take(cells, axis=1)
        return scores

    def smoothing_bias(self) -> Floats:
        """Estimate how much stopping here flattens the terms, as the change that far more trees make. They stay."""
        before = self.tables.mean(axis=0)
        self._boost(min(3 * self._cycles, MAX_BIAS_CYCLES))
        return np.asarray(self.tables.mean(axis=0) - before)

    def model(self, tables: Floats, biases: Floats) -> AdditiveModel:
        """Return the model with the new terms, from the bags' `tables` after some round.

        The standard errors take in the `biases`, without which a band would miss a shape's peaks.
        """
        intercept = self._model.intercept.copy()
        terms = []
        spans = pairwise(self._offsets)
        for grid, shares, direction, (first, stop) in zip(
            self._grids, self._shares, self._directions, spans, strict=True
        ):
            means = tables[:, :, first:stop] @ shares
            centred = tables[:, :, first:stop] - means[:, :, None]
            intercept += means.mean(axis=0)
            values = centred.mean(axis=0)
            if direction:  # Every tree keeps the direction, but for rounding.
                values[:, 1:] = direction * np.maximum.accumulate(direction * values[:, 1:], axis=1)
            # The mean of independent parts varies this much less than one of them.
            spread = centred.std(axis=0) / np.sqrt(max(self._parts - 1, 1))
            bias = biases[:, first:stop] - (biases[:, first:stop] @ shares)[:, None]
            errors = np.hypot(spread, bias)
            terms.append(Term.of_flat(grid, values=values, standard_errors=errors, shares=shares))
        degrees_of_freedom = max(len(tables) - len(tables) // self._parts, 1)
        return replace(
            self._model, intercept=intercept, terms=self._model.terms + terms, degrees_of_freedom=degrees_of_freedom
        )
