"""Permutation SHAP for any model, from a sample of orders of the columns (Štrumbelj and Kononenko, 2010).

A path turns a background row into the row in hand, a column at a time, and credits each column with its step. Every row
has the same paths, so its SHAP values depend on no other row.
"""

import numpy as np

from mltool.algorithms.fitting import Fitted
from mltool.core.arrays import Floats, blocks
from mltool.interfaces.dataset import Dataset, concatenated_datasets
from mltool.interfaces.explainer import Background, Explainer

STEPS = 512  # Predictions for each row, as far as the limits on typical rows allow.
MIN_BACKGROUND_ROWS = 4
MAX_BACKGROUND_ROWS = 32
BLOCK_CELLS = 1 << 20


def explainer_of(fitted: Fitted, background: Background) -> Explainer:
    """The model's own explainer or, where it has none, one that samples permutations."""
    return fitted.model.explainer(fitted.encoder, background) or _sampled(fitted, background)


def _sampled(fitted: Fitted, background: Background) -> Explainer:
    width = len(background.typical(1).columns)
    steps = STEPS * (background.share or 1)
    count = int(np.clip(steps / (2 * width), -(-MIN_BACKGROUND_ROWS // background.fits), MAX_BACKGROUND_ROWS))
    typical = background.typical(count * background.fits).take(slice(background.place, None, background.fits))
    permutations = (
        background.run.child(f"orders {background.place}")
        .random()
        .permuted(np.tile(np.arange(width), (count, 1)), axis=1)
    )
    # An order and its reverse settle every pair of columns exactly.
    permutations = np.vstack([permutations, width - 1 - permutations])

    def shap_values(dataset: Dataset, directions: Floats) -> Floats:
        both = concatenated_datasets([typical, dataset])
        values = np.empty((len(permutations), width + 1, len(dataset)))
        for block in blocks(values.size, max(1, min(16_384, BLOCK_CELLS // width))):
            background.run.advance(0)
            path, step, row = np.unravel_index(np.arange(block.start, block.stop), values.shape)
            before = path % len(typical)
            after = len(typical) + row
            columns = [
                column.take(np.where(positions[path] < step, after, before))
                for column, positions in zip(both.columns, permutations.T, strict=True)
            ]
            predictions = fitted.predict(Dataset(columns, both.y[after], both.classes))
            values.ravel()[block] = np.vecdot(predictions, directions.T[row])
        return np.asarray(np.take_along_axis(np.diff(values, axis=1), permutations[:, :, None], axis=1).mean(axis=0))

    return Explainer("sampled", "identity", fitted.predict(typical).mean(axis=0), shap_values)
