"""Ensembles beat their members where theory says that they should."""

import json
from pathlib import Path

import numpy as np
import pytest

from mltool.algorithms.ensembles.members import parse_learner
from mltool.algorithms.fitting import fit
from mltool.algorithms.registry import load
from mltool.core.errors import DataError
from mltool.interfaces.learner import Learner
from mltool.runtime.run import Run
from mltool.validation.folds import bootstrap_sample
from mltool.validation.held_out_loss import row_losses
from tests.helpers import customers, dataset_of, write_rows

TREE = "tree:pruning=0:min_leaf=3"


def slope_and_step(rows, seed):
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, 6))
    return dataset_of(x, x[:, :4].sum(axis=1) + 3 * (x[:, 4] * x[:, 5] > 0) + random.normal(0, 0.5, rows))


def error_of(learner):
    fresh = slope_and_step(2000, 1)
    return row_losses(fresh.y, fit(learner, slope_and_step(800, 0), Run()).predict(fresh)).mean()


def test_a_blend_describes_all_its_trees_or_says_which_fit_it_shows():
    dataset = slope_and_step(200, 0)

    def shares(fitted):
        return [row["share"] for row in sorted(fitted.describe(dataset, [])[-1].rows, key=lambda row: row["column"])]

    trees = fit(load("bagging", Learner)(member="boosting:trees=5", bags=3), dataset, Run())
    assert shares(trees) == pytest.approx(np.mean(list(map(shares, trees.model.members)), axis=0))
    lines = fit(load("bagging", Learner)(member="ridge", bags=3), dataset, Run())
    assert lines.describe(dataset, [])[1].title == "Coefficients (in 1 of 3 ridge fits)"


def test_bagging_steadies_a_deep_tree():
    assert error_of(load("bagging", Learner)(member=TREE)) < 0.7 * error_of(parse_learner(TREE, None))


@pytest.mark.parametrize(
    ("name", "more"), [("stacking", {}), ("stacking", {"blender": "linear"}), ("weighted-average", {})]
)
def test_a_blend_beats_members_that_err_differently(name, more):
    members = ["ridge", "knn"]
    assert error_of(load(name, Learner)(members=members, **more)) < min(
        error_of(parse_learner(one, None)) for one in members
    )


def test_a_member_that_overfits_gets_no_credit_for_it():
    random = np.random.default_rng(0)
    x = random.normal(size=(400, 2))
    learner = load("weighted-average", Learner)(members=["ridge", "tree:pruning=0"])
    assert fit(learner, dataset_of(x, x[:, 0] + random.normal(size=400)), Run()).model.weights[0] > 0.8


def test_a_resample_keeps_groups_whole():
    dataset = dataset_of(np.arange(60.0)[:, None], np.zeros(60), groups=np.arange(60) // 3)
    copies = np.bincount(bootstrap_sample(dataset, 1, Run()).columns[0].values.astype(int), minlength=60).reshape(20, 3)
    assert copies.sum() == 60
    assert (copies == copies[:, :1]).all()


def test_members_come_from_the_registry_and_are_nested_in_the_file(mltool):
    train = ["train", write_rows("train.csv", customers()), "-t", "churn", "-a"]
    mltool(*train, "stacking", "-s", "members=forest:trees=5,svm,logistic", "-o", "model.json")
    members = json.loads(Path("model.json").read_text())["parameters"]["members"]
    assert [one["algorithm"] for one in members] == ["forest", "svm", "logistic"]
    assert members[0]["settings"]["trees"] == 5
    assert len(mltool("predict", "model.json", "train.csv").out.splitlines()) == 201

    report = mltool(*train, "weighted-average", "-s", "members=lda,logistic", "-s", "shares=1,3", "--json").json
    assert {row["algorithm"]: row["share"] for row in report["members"]} == {"lda": 0.25, "logistic": 0.75}
    assert "Did you mean 'forest'" in mltool(*train, "stacking", "-s", "members=forrest", code=2).err
    assert "ridge does not do classification" in mltool(*train, "bagging", "-s", "member=ridge", code=2).err


@pytest.mark.parametrize("blender", [None, "linear"])
def test_members_of_one_algorithm_are_told_apart_by_their_settings(blender):
    dataset, stacking = slope_and_step(200, 0), load("stacking", Learner)
    report_table = fit(stacking(members=["tree", "tree:depth=1"], blender=blender), dataset, Run()).describe(
        dataset, []
    )[0]
    assert len(report_table.rows) == 2 + bool(blender)
    assert "depth=1" in str(report_table.rows)


def test_all_the_bags_count_towards_a_hopeless_run():
    dataset, run = slope_and_step(200, 0), Run(max_fit_seconds=1)
    fit(load("bagging", Learner)(member="svm", bags=2), dataset, run)
    with pytest.raises(DataError, match="200 rows, for 1,000 fits"):
        fit(load("bagging", Learner)(member="svm", bags=1000), dataset, run)


def test_bagging_starts_no_more_fits_once_it_is_late():
    assert len(fit(load("bagging", Learner)(bags=1000), slope_and_step(50, 0), Run(deadline=0)).model.members) == 1


@pytest.mark.parametrize("members", ["forest:trees=5,min_leaf=3", "forest,"])
def test_a_stray_comma_among_members_shows_how_to_write_them(mltool, members):
    options = ["-t", "churn", "-a", "stacking", "-s", f"members={members}"]
    assert "NAME:SETTING=VALUE:" in mltool("train", write_rows("train.csv", customers(40)), *options, code=2).err
