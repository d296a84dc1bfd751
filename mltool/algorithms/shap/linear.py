"""Each column's terms in a weighted sum, less their mean in training."""

import numpy as np

from mltool.core.arrays import Floats, owners_of
from mltool.encoders.linear import LinearEncoder
from mltool.interfaces.dataset import Dataset
from mltool.interfaces.explainer import Background, Explainer, Link

TYPICAL_CELLS = 1 << 20


def linear_explainer(
    weights: Floats, intercepts: Floats, link: Link, encoder: LinearEncoder, background: Background
) -> Explainer:
    sources, numbers = encoder.sources(background.typical(1)), len(encoder.scales)
    count = len(background.typical(1).columns)
    typical = encoder.encode(background.typical(int(np.clip(TYPICAL_CELLS // count, 256, 16_384)))).indicators
    shares = typical.column_sums(np.full((1, len(typical)), 1 / len(typical)))  # Numbers are centred already.
    means: Floats = np.array([np.bincount(sources[numbers:], terms, count) for terms in weights[:, numbers:] * shares])

    def effects(dataset: Dataset, directions: Floats) -> Floats:
        x, rows = encoder.encode(dataset), len(dataset)
        owners, terms = owners_of(x.indicators.starts), numbers + x.indicators.ids
        present = np.einsum("ij,ij->j", weights[:, terms], directions[:, owners])
        found: Floats = -means.T @ directions
        found += np.bincount(sources[terms] * rows + owners, present, count * rows).reshape(count, rows)
        found[sources[:numbers]] += weights[:, :numbers].T @ directions * x.numbers
        return found

    return Explainer("exact", link, intercepts + means.sum(axis=1), effects)
