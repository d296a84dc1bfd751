import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import pdist
from sklearn import metrics

from mltool.runtime.run import Run
from mltool.validation.metrics import point_estimates
from mltool.validation.unsupervised_metrics import agreement_measure, silhouettes, stresses


@given(st.integers(8, 60), st.integers(2, 6))
def test_silhouettes_match_scikit_learn(rows, count):
    random = np.random.default_rng(rows)
    points, labels = random.normal(size=(rows, 3)), np.append([0, 1], random.integers(count, size=rows - 2))
    np.testing.assert_allclose(silhouettes(points, labels), metrics.silhouette_samples(points, labels), atol=1e-6)


@given(st.integers(8, 60), st.integers(2, 6))
def test_agreement_matches_scikit_learn(rows, count):
    labels, clusters = np.column_stack([[[0, 1], [0, 0]], np.random.default_rng(rows).integers(count, size=(2, rows))])
    assert point_estimates(agreement_measure(labels, clusters), len(labels)) == pytest.approx(
        {
            "adjusted_rand": metrics.adjusted_rand_score(labels, clusters),
            "mutual_information": metrics.normalized_mutual_info_score(labels, clusters),
            "purity": metrics.cluster.contingency_matrix(labels, clusters).max(axis=0).sum() / len(labels),
        }
    )


def test_stress_is_sammons_and_skips_duplicates():
    points = np.random.default_rng(0).normal(size=(40, 4))[[*range(40), 3, 3]]
    true, mapped = pdist(points), pdist(points[:, :2])
    expected = ((mapped - true)[true > 0] ** 2 / true[true > 0]).sum() / true.sum()
    assert stresses(points, points[:, :2], Run()).mean() == pytest.approx(expected)
