"""Linear SHAP: each column's terms in a weighted sum, less their mean in training."""

import numpy as np

from mltool.core.arrays import Floats, owners_of
from mltool.encoders.linear import LinearEncoder
from mltool.interfaces.dataset import Dataset
from mltool.interfaces.explainer import Background, Explainer, Link

BACKGROUND_CELLS = 1 << 20


def linear_explainer(
    weights: Floats, intercepts: Floats, link: Link, encoder: LinearEncoder, background: Background
) -> Explainer:
    """The explainer that gives a linear model's exact SHAP values."""
    sources = np.array([feature.source for feature in encoder.output_features(background.typical(1))], np.int64)
    numbers = len(encoder.scales)
    count = len(background.typical(1).columns)
    typical = encoder.encode(background.typical(int(np.clip(BACKGROUND_CELLS // count, 256, 16_384)))).one_hot
    frequencies = typical.column_sums(np.full((1, len(typical)), 1 / len(typical)))  # Numbers are centred already.
    means: Floats = np.array(
        [np.bincount(sources[numbers:], terms, count) for terms in weights[:, numbers:] * frequencies]
    )

    def shap_values(dataset: Dataset, directions: Floats) -> Floats:
        x = encoder.encode(dataset)
        rows = len(dataset)
        entry_rows = owners_of(x.one_hot.starts)
        terms = numbers + x.one_hot.ids
        present = np.einsum("ij,ij->j", weights[:, terms], directions[:, entry_rows])
        values: Floats = -means.T @ directions
        values += np.bincount(sources[terms] * rows + entry_rows, present, count * rows).reshape(count, rows)
        values[sources[:numbers]] += weights[:, :numbers].T @ directions * x.numbers
        return values

    return Explainer("exact", link, intercepts + means.sum(axis=1), shap_values)
