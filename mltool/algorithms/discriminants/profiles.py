"""How a discriminant describes the classes."""

import numpy as np

from mltool.core.arrays import Floats, Ints, systematic_sample
from mltool.encoders.linear import LinearEncoder
from mltool.interfaces.dataset import Dataset
from mltool.interfaces.learner import ReportTable

PROFILE_ROWS = 50_000
PROFILE_TERMS = 3


def class_report_tables(
    encoder: LinearEncoder, dataset: Dataset, labels: list[str], shrinkage: float, temperature: float
) -> list[ReportTable]:
    """Report tables of the terms in which each class stands out, and of the hyperparameters.

    The mean of a category or a word is the fraction of rows that have it.
    """
    sample = dataset.take(systematic_sample(len(dataset), PROFILE_ROWS))
    x = encoder.encode(sample)
    features = encoder.output_features(dataset)
    y = sample.y.astype(np.int64)
    counts = np.bincount(y, minlength=len(labels))
    one_hot = x.one_hot
    cells = np.repeat(y, np.diff(one_hot.starts)) * one_hot.width + one_hot.ids
    one_hot_counts = np.bincount(cells, minlength=len(labels) * one_hot.width).reshape(len(labels), one_hot.width)
    frequencies = one_hot_counts.sum(axis=0) / len(y)
    means = np.column_stack(
        [*(_means(values, y, len(labels)) for values in x.unscaled), one_hot_counts / np.maximum(counts, 1)[:, None]]
    )
    overall = np.append(x.centres, frequencies)
    deviations = np.append(x.scales, np.sqrt(frequencies * (1 - frequencies)) + 1e-9)
    z_scores = np.nan_to_num(np.abs(means - overall) / deviations, nan=-1)
    rows = [
        {
            "class": labels[label],
            "term": features[term].name,
            "mean": float(means[label, term]),
            "all_rows": float(overall[term]),
        }
        for label in np.flatnonzero(counts)
        for term in np.argsort(-z_scores[label], kind="stable")[:PROFILE_TERMS]
        if z_scores[label, term] >= 0
    ]
    return [
        ReportTable("profiles", "Class means: where each class stands out", rows, 5 * PROFILE_TERMS),
        ReportTable("shrinkage", "Shrinkage", [{"shrinkage": shrinkage, "temperature": temperature}]),
    ]


def _means(values: Floats, y: Ints, classes: int) -> Floats:
    known = ~np.isnan(values)
    counts = np.bincount(y, known, classes)
    return np.bincount(y[known], values[known], classes) / np.where(counts > 0, counts, np.nan)
