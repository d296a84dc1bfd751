import numpy as np
import pandas as pd
import pytest

import mltool as library
from mltool.validation.prediction_intervals import Residuals


def prices(rows, seed):
    """The noise grows with the price."""
    random = np.random.default_rng(seed)
    size = random.uniform(0, 3, rows)
    return pd.DataFrame({"size": size, "price": np.exp(size + random.normal(0, 0.3, rows))})


def covered(model, rows, level=0.9):
    out = model.predict(rows, interval=level)
    assert ((out.lower <= out.prediction) & (out.prediction <= out.upper)).all()
    return out, rows.price.between(out.lower, out.upper)


@pytest.mark.parametrize("rows", [19, 99, 1999])
def test_coverage_is_exact_on_average(rows):
    random, shares = np.random.default_rng(0), []
    for _ in range(400):
        _, upper = Residuals.of(random.uniform(-1, 1, rows), np.zeros(rows), False).bounds(np.zeros(1), 0.9)
        shares.append(upper[0])
    assert np.mean(shares) == pytest.approx(0.9, abs=0.15 / rows**0.9 + 0.001)


@pytest.mark.parametrize(
    ("algorithm", "options"),
    [
        ("linear", {}),
        ("ridge", {"log_target": True}),
        ("boosting", {}),
        ("forest", {}),
        ("extra-trees", {"settings": {"trees": 20}}),
        ("linear", {"cv": 3, "log_target": True}),
        ("linear", {"validation": prices(1000, 2), "log_target": True}),
    ],
)
def test_intervals_cover_fresh_rows(algorithm, options, tmp_path):
    library.train(prices(1500, 0), "price", algorithm, **options).save(tmp_path / "model.json")
    model, fresh = library.load(tmp_path / "model.json"), prices(3000, 1)
    out, hits = covered(model, fresh)
    assert hits.mean() == pytest.approx(0.9, abs=0.03)
    assert covered(model, fresh, 0.5)[1].mean() == pytest.approx(0.5, abs=0.07)
    assert hits[fresh["size"] > 2].mean() > 0.8  # One width for all would cover about 0.7 of these.
    assert (out.lower[out.prediction > 0] >= 0).all()


def test_a_model_says_what_it_cannot_promise():
    quick = {"early_stopping": False, "trees": 2}
    with pytest.raises(library.MltoolError, match="cv=5 or validation="):
        library.train(prices(6000, 0), "price", "boosting", settings=quick).predict(prices(1, 1), interval=0.9)
    small = library.train(prices(19, 0), "price", "linear")
    with pytest.raises(library.MltoolError, match=r"at most 0\.95 .* 19 held-out rows"):
        small.predict(prices(1, 1), interval=0.99)
    with pytest.raises(library.MltoolError, match="between 0 and 1"):
        small.predict(prices(1, 1), interval=90)
