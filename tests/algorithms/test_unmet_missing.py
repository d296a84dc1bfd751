"""Where trees send a missing value or an unseen category that training never met."""

import numpy as np
import pytest
from msgspec.structs import replace

from mltool.algorithms.fitting import fit
from mltool.algorithms.settings import created
from mltool.interfaces.dataset import MISSING, Categories, Dataset, Numbers
from mltool.interfaces.learner import Learner
from mltool.kernels.nodes import MISSING_BOTH
from mltool.runtime.run import Run

CODES = np.repeat(np.arange(2, dtype=np.int32), [120, 280])
KINDS = {
    "number": (lambda codes: Numbers("x", codes * 1.0), Numbers("x", np.full(1, np.nan))),
    "category": (lambda codes: Categories("x", codes, ["a", "b"]), Categories("x", np.full(1, MISSING), ["a", "b"])),
}


def predicted_when_missing(name, kind, codes, **settings):
    """The probability of the class 1, which the one column gives away, and the fit."""
    column, missing = KINDS[kind]
    dataset = Dataset([column(codes)], codes * 1.0, 2)
    fitted = fit(created(name, Learner, settings), dataset, Run())
    assert MISSING_BOTH not in fitted.model.trees.missing_sides
    return fitted.predict(replace(dataset.take(slice(1)), columns=[missing]))[0, 1], fitted, dataset


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", ["tree", "stump", "c50", "chaid", "conditional-tree"])
@pytest.mark.parametrize("codes", [CODES, 1 - CODES])
def test_a_single_tree_takes_the_larger_side_and_its_rules_do_not_mention_it(name, kind, codes):
    probability, fitted, dataset = predicted_when_missing(name, kind, codes)
    assert probability == fitted.predict(dataset)[-1, 1]
    assert "empty" not in str(fitted.describe(dataset, ["no", "yes"]))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", ["forest", "extra-trees"])
def test_a_forest_averages_both_sides_by_their_rows(name, kind):
    assert predicted_when_missing(name, kind, CODES, trees=400)[0] == pytest.approx(0.7, abs=0.07)


@pytest.mark.parametrize("kind", KINDS)
def test_adaboost_takes_one_side(kind):
    probability, fitted, dataset = predicted_when_missing("adaboost", kind, CODES, trees=1)
    assert probability in fitted.predict(dataset)[:, 1]
