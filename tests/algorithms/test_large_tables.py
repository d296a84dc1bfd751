"""The defaults of `boosting` and `auto` for large tables, tried on tables that only count as large."""

import time

import numpy as np
import pytest
from msgspec.structs import replace

from mltool.algorithms.ensembles.auto import Auto
from mltool.algorithms.ensembles.boosting import Boosting
from mltool.algorithms.fitting import encode_for_fit, fit
from mltool.algorithms.registry import name_of
from mltool.algorithms.trees import booster
from mltool.interfaces.dataset import Categories, Dataset
from mltool.modelfile.codec import to_plain
from mltool.runtime.run import Goal, Run
from mltool.validation.ensemble_selection import blend_weights
from tests.helpers import dataset_of, mixed_dataset, write_rows


def large(dataset):
    return replace(dataset, table_rows=10**6)


@pytest.mark.parametrize(("classes", "monotone"), [(0, {}), (2, {"x0": 1}), (3, {})])
def test_any_number_of_threads_gives_the_same_model(monkeypatch, classes, monotone):
    monkeypatch.setattr(booster, "MIN_SHARD_CELLS", 100)
    weights = np.random.default_rng(0).uniform(0, 2, 1501)
    dataset = replace(large(mixed_dataset(classes, rows=1501)), weights=weights, monotone=monotone)
    one, *others = (to_plain(fit(Boosting(trees=21), dataset, Run(threads=threads))) for threads in (1, 2, 7))
    assert others == [one, one]


def test_a_sample_by_gradient_is_unbiased():
    random = np.random.default_rng(0)
    x = random.integers(2, size=(200_000, 1)) * 1.0
    y = np.where(x[:, 0] > 0, random.exponential(3, 200_000), random.exponential(1, 200_000))
    stump = Boosting(trees=1, leaves=2, learning_rate=1, penalty=0, early_stopping=False)
    fitted = fit(stump, dataset_of(x, y), Run())
    assert fitted.predict(dataset_of(np.array([[0.0], [1]]), y[:2]))[:, 0] == pytest.approx([1, 3], rel=0.02)
    assert sorted(fitted.model.trees.weights) == [*sorted(np.bincount(x[:, 0].astype(int))), 200_000]


@pytest.mark.parametrize("monotone", [{}, {"x0": 1}])
def test_running_scores_are_the_models_after_going_back(monotone):
    dataset = replace(large(mixed_dataset(2)), monotone=monotone)
    encoder, data = encode_for_fit(Boosting(), dataset.take(slice(300)), dataset.take(slice(300, None)))
    with Boosting()._booster(data, Run()) as state:
        for _ in range(6):
            state.add_round(0.3)
        state.restart_on_all_rows(5)
        state.add_round(0.1)
        expected = state.trees(7).scores(encoder.encode(dataset), state.start)
        assert state._shards.state.scores(slice(None)) == pytest.approx(expected, abs=1e-12)


def test_the_last_trees_learn_from_the_validation_rows():
    dataset = large(mixed_dataset(0, rows=4000))
    fitted = fit(Boosting(), dataset, Run())
    rows, before, _ = fitted.out_of_fold
    after = fitted.predict(dataset.take(rows))
    assert len(rows) == 400
    assert np.std(after[:, 0] - dataset.y[rows]) < 0.98 * np.std(before[:, 0] - dataset.y[rows])


def test_the_latest_rows_get_a_full_refit():
    dataset = replace(large(mixed_dataset(0, rows=2000)), times=np.arange(2000.0))
    dataset.columns[2].values[:] = dataset.times
    dataset.y[1900:] += 20
    assert fit(Boosting(), dataset, Run()).predict(dataset)[1920:].mean() > 12


def test_a_time_limit_buys_smaller_steps():
    dataset = large(mixed_dataset(0, rows=3000))
    quick, slow = (fit(Boosting(), dataset, Run(deadline=end)) for end in (np.inf, time.monotonic() + 600))
    errors = [np.std(one.out_of_fold.predictions[:, 0] - dataset.y[one.out_of_fold.rows]) for one in (quick, slow)]
    assert errors[1] < errors[0]
    assert slow.model.rounds > 2 * quick.model.rounds


def test_auto_spends_more_only_where_there_is_more_to_learn():
    random = np.random.default_rng(0)
    x = random.normal(size=(20_000, 6))
    signal = x[:, 0] * x[:, 1] + x[:, 2:].sum(axis=1)
    noise, smooth = (
        {name_of(member.learner) for member in fit(Auto(), large(dataset_of(x, y)), Run()).model.members}
        for y in (random.normal(size=20_000), random.normal(signal))
    )
    assert noise == {"boosting"}
    assert "mlp" in smooth


def test_one_wild_held_out_target_does_not_decide_the_blend():
    predicted = np.random.default_rng(0).exponential(30, (15_000, 1))
    y = np.random.default_rng(1).normal(predicted[:, 0], 15)
    predicted[0], y[0] = 450, 13_000
    [weight] = blend_weights(Dataset([], y), [predicted], np.array([30.0]), Goal())
    assert weight == pytest.approx(1, abs=0.12)


def test_a_category_that_is_held_out_whole_is_still_learned():
    random = np.random.default_rng(0)
    codes = random.integers(40, size=4000).astype(np.int32)
    y = 10 * random.normal(size=40)[codes] + random.normal(size=4000)
    dataset = Dataset([Categories("shop", codes, list(map(str, range(40))))], y, groups=codes.astype(np.int64))
    fitted = fit(Boosting(trees=200, penalty=1, early_stopping=False), large(dataset), Run())
    assert np.std(fitted.predict(dataset)[:, 0] - y) < 1.2


def test_a_state_that_sets_the_level_of_a_number_is_no_entity(mltool):
    random = np.random.default_rng(0)
    states, days = random.integers(30, size=30_000), random.normal(size=30_000).round(3)
    births = (100 * (states + 1) + 20 * days + random.normal(0, 10, 30_000)).round(1)
    write_rows(
        "t.csv",
        [
            ["state", "day", "births"],
            *zip((f"s{chr(97 + one % 26)}{'ab'[one // 26]}" for one in states), days, births, strict=True),
        ],
    )
    assert mltool("train", "t.csv", "-t", "births", "-a", "ridge", "--cv", 2, "--json").json["metrics"]["rmse"] < 11
