"""Bagged boosting of additive terms. The bags' mean is the model, and their spread gives its standard errors.

A round takes one histogram of each bag's rows, from which kernels/additive.py grows many small trees.
"""

from itertools import pairwise

import numpy as np
from msgspec.structs import replace

from mltool.algorithms.additive.bags import Bag, TreeRules, bag_rows, offsets_of
from mltool.algorithms.additive.model import AdditiveModel
from mltool.algorithms.additive.terms import Grid, Term
from mltool.algorithms.losses import Loss
from mltool.core.arrays import Floats
from mltool.encoders.tree import TreeFeature, monotone_directions
from mltool.interfaces.learner import Encoded
from mltool.kernels.additive import grow_trees
from mltool.runtime import spill
from mltool.runtime.run import Run

CYCLE_GROWTH = 1.1  # From round to round.
MAX_CYCLES = 16
CHANCE_CHI_SQUARED = 10  # Noise takes about one bin in 600 past it.
MAX_BIAS_CYCLES = 100
MAX_LINK_STEP = 1.0  # In a round. Beyond it, the loss is far from the parabola that the trees were fitted to.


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
        """Estimate how much stopping here flattens the terms, as the change that more trees make. Call it last."""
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
