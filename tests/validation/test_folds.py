import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from mltool.interfaces.dataset import Dataset
from mltool.runtime.run import Run
from mltool.validation import parts
from mltool.validation.folds import k_folds

labels = st.lists(st.integers(0, 3), min_size=10, max_size=200).map(np.array)


@given(labels, st.integers(2, 5))
def test_folds_partition_the_rows_and_stratify_each_class(y, count):
    folds = k_folds(Dataset([], y * 1.0, 4), count, Run())
    assert sorted(np.concatenate([fold.held_out for fold in folds])) == list(range(len(y)))
    for train, held_out in folds:
        assert sorted([*train, *held_out]) == list(range(len(y)))
        assert abs(len(held_out) - len(y) / count) <= 1
        assert np.abs(np.bincount(y[held_out], minlength=4) - np.bincount(y, minlength=4) / count).max() <= 2


@given(st.lists(st.integers(0, 12), min_size=20, max_size=200).filter(lambda keys: len(set(keys)) > 3).map(np.array))
def test_groups_stay_together_and_time_runs_forward(keys):
    y = np.arange(len(keys)) % 2.0
    for train, held_out in k_folds(Dataset([], y, 2, groups=keys), 3, Run()):
        assert len(held_out)
        assert not set(keys[train]) & set(keys[held_out])
    for train, held_out in k_folds(Dataset([], y, 2, times=keys * 1.0), 3, Run()):
        assert keys[train].max() < keys[held_out].min()


def test_a_rare_class_reaches_every_part_even_in_groups():
    groups = np.arange(1000) // 5
    strata = (np.arange(1000) % 100 == 0) * 1
    for seed in range(20):
        assigned = parts.at_random(1000, [70, 10, 20], np.random.default_rng(seed), strata, groups)
        assert np.bincount(assigned).tolist() == [700, 100, 200]
        assert np.bincount(assigned[strata == 1]).tolist() == [7, 1, 2]
