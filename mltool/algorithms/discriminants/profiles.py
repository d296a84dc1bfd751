"""How a discriminant describes the classes."""

import numpy as np

from mltool.core.arrays import Floats, Ints, spread_sample
from mltool.encoders.linear import LinearEncoder
from mltool.interfaces.dataset import Dataset
from mltool.interfaces.learner import ReportTable

PROFILE_ROWS, PROFILE_TERMS = 50_000, 3


def class_report_tables(
    encoder: LinearEncoder, dataset: Dataset, labels: list[str], shrinkage: float, temperature: float
) -> list[ReportTable]:
    """The terms in which each class stands out. The mean of a level or a word is the share of rows that have it."""
    sample = dataset.take(spread_sample(len(dataset), PROFILE_ROWS))
    x, terms, y = encoder.encode(sample), encoder.terms(dataset), sample.y.astype(np.int64)
    counts, ones = np.bincount(y, minlength=len(labels)), x.indicators
    cells = np.repeat(y, np.diff(ones.starts)) * ones.width + ones.ids
    tallies = np.bincount(cells, minlength=len(labels) * ones.width).reshape(len(labels), ones.width)
    shares = tallies.sum(axis=0) / len(y)
    means = np.column_stack(
        [*(_means(values, y, len(labels)) for values in x.unscaled), tallies / np.maximum(counts, 1)[:, None]]
    )
    overall, spreads = np.append(x.centres, shares), np.append(x.scales, np.sqrt(shares * (1 - shares)) + 1e-9)
    standing = np.nan_to_num(np.abs(means - overall) / spreads, nan=-1)
    rows = [
        {
            "class": labels[label],
            "term": terms[term],
            "mean": float(means[label, term]),
            "all_rows": float(overall[term]),
        }
        for label in np.flatnonzero(counts)
        for term in np.argsort(-standing[label], kind="stable")[:PROFILE_TERMS]
        if standing[label, term] >= 0
    ]
    return [
        ReportTable("profiles", "Where each class stands out", rows, 5 * PROFILE_TERMS),
        ReportTable("shrinkage", "Shrinkage", [{"shrinkage": shrinkage, "temperature": temperature}]),
    ]


def _means(values: Floats, y: Ints, classes: int) -> Floats:
    known = ~np.isnan(values)
    counts = np.bincount(y, known, classes)
    return np.bincount(y[known], values[known], classes) / np.where(counts > 0, counts, np.nan)
