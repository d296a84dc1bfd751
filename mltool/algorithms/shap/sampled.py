"""Shapley values of any model, from a sample of orders of the columns (Štrumbelj and Kononenko, 2010).

A path turns a typical row into the row in hand, a column at a time, and credits each column with its step.
Every row has the same paths, so its effects depend on no other row.
"""

import numpy as np

from mltool.algorithms.fitting import Fitted
from mltool.core.arrays import Floats, blocks
from mltool.interfaces.dataset import Dataset, stacked
from mltool.interfaces.explainer import Background, Explainer

STEPS = 512  # Predictions for each row, as far as the limits on typical rows allow.
FEWEST_ROWS = 4
MOST_ROWS = 32
BLOCK_CELLS = 1 << 20


def explainer_of(fitted: Fitted, background: Background) -> Explainer:
    return fitted.model.explainer(fitted.encoder, background) or _sampled(fitted, background)


def _sampled(fitted: Fitted, background: Background) -> Explainer:
    width, steps = len(background.typical(1).columns), STEPS * (background.share or 1)
    count = int(np.clip(steps / (2 * width), -(-FEWEST_ROWS // background.fits), MOST_ROWS))
    typical = background.typical(count * background.fits).take(slice(background.place, None, background.fits))
    turns = (
        background.run.child(f"orders {background.place}")
        .random()
        .permuted(np.tile(np.arange(width), (count, 1)), axis=1)
    )
    turns = np.vstack([turns, width - 1 - turns])  # An order and its reverse settle every pair of columns exactly.

    def effects(dataset: Dataset, directions: Floats) -> Floats:
        pool, values = stacked([typical, dataset]), np.empty((len(turns), width + 1, len(dataset)))
        for block in blocks(values.size, max(1, min(16_384, BLOCK_CELLS // width))):
            background.run.advance(0)
            path, step, row = np.unravel_index(np.arange(block.start, block.stop), values.shape)
            before, after = path % len(typical), len(typical) + row
            columns = [
                column.take(np.where(turn[path] < step, after, before))
                for column, turn in zip(pool.columns, turns.T, strict=True)
            ]
            predictions = fitted.predict(Dataset(columns, pool.y[after], pool.classes))
            values.ravel()[block] = np.vecdot(predictions, directions.T[row])
        return np.asarray(np.take_along_axis(np.diff(values, axis=1), turns[:, :, None], axis=1).mean(axis=0))

    return Explainer("sampled", "identity", fitted.predict(typical).mean(axis=0), effects)
