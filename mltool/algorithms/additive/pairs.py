"""Choosing pairs of features, by how much one cut of each explains of what the shapes leave."""

from itertools import combinations

import numpy as np
from msgspec.structs import replace

from mltool.algorithms.additive.bags import Bag, TreeRules, offsets_of
from mltool.algorithms.additive.model import AdditiveModel
from mltool.algorithms.additive.terms import MAX_CELLS, Grid
from mltool.algorithms.losses import Loss
from mltool.core.arrays import Floats, blocks, systematic_sample
from mltool.encoders.binning import Binning
from mltool.encoders.tree import TreeFeature, monotone_directions
from mltool.interfaces.learner import Encoded
from mltool.kernels.additive import find_quadrants
from mltool.runtime.run import Run

PAIR_BINS = 15  # With the one for missing values, two features' bins make `MAX_CELLS`.
MAX_CANDIDATES = 40  # Features, by the importance of their shapes.
SAMPLE_ROWS = 50_000
PAIRS_PER_PASS = 128


def best_pairs(
    model: AdditiveModel, data: Encoded[list[TreeFeature]], count: int, *, loss: Loss, rules: TreeRules, run: Run
) -> list[Grid]:
    """Return the `count` pairs with the highest gain, or as many as have any.

    A feature with a monotone constraint is in none, so that its shape is all that it does.
    """
    is_free = monotone_directions(data.x, data.dataset) == 0
    ranked = np.argsort([-term.importance for term in model.terms], kind="stable")
    candidates = sorted(ranked[is_free[ranked]][:MAX_CANDIDATES].tolist())
    if len(candidates) < 2:
        return []
    rows = systematic_sample(len(data.y), SAMPLE_ROWS)
    x = [replace(feature, values=feature.values[rows]) for feature in data.x]
    scores = model.scores(x)
    # Categories are coded from the commonest, so the rarer ones share the last bin.
    binning = Binning.fit([x[feature] for feature in candidates], run, PAIR_BINS)
    edges = {feature: own[: PAIR_BINS - 1] for feature, own in zip(candidates, binning.edges, strict=True)}
    bins = {feature: Grid([feature], [edges[feature]]).cells(x) for feature in candidates}
    pairs = [Grid([first, second], [edges[first], edges[second]]) for first, second in combinations(candidates, 2)]

    def gains_of(block: slice) -> Floats:
        run.advance(0)
        grids = pairs[block]
        cells = np.array([grid.cells_of_bins(*(bins[feature] for feature in grid.features)) for grid in grids])
        return _gains(Bag(cells, data.dataset, rows, scores), grids, loss, rules)

    gains = np.concatenate(list(run.map(gains_of, blocks(len(pairs), PAIRS_PER_PASS))))
    return [pairs[index] for index in np.argsort(-gains, kind="stable")[:count] if gains[index] > 0]


def _gains(bag: Bag, grids: list[Grid], loss: Loss, rules: TreeRules) -> Floats:
    """Return the gain of each pair's best cut into quadrants, summed over the outputs."""
    offsets = offsets_of(grids)
    starts = offsets.tolist()
    leaves = np.empty(MAX_CELLS, np.uint8)
    gains = np.zeros(len(grids))
    for output, absolute_sums in enumerate(bag.differentiate(loss, len(bag.y))):
        sums, limits, _, value_unit = bag.histogram(output, absolute_sums, offsets, rules)
        for index, grid in enumerate(grids):
            gain = find_quadrants(sums, (starts[index], starts[index + 1]), grid.shape[1], limits, -1.0, leaves)
            gains[index] += gain * value_unit * absolute_sums[0]  # In one unit for all the outputs.
    return gains
