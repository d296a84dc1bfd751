"""`evaluate` on saved rules, and how their offers compare with the bestsellers."""

import json
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest

import mltool as library
from mltool.scoring.recommendations import score_offers
from tests.baskets import independent_baskets, shopping
from tests.fixtures.cases import DATA, SAVED
from tests.helpers import process, rows_of, write, write_rows

NEW = shopping(None)[1000:]


@pytest.fixture
def model(mltool):
    write_rows("old.csv", shopping(1000))
    write_rows("new.csv", NEW)
    mltool("rules", "old.csv", "--model", "rules.json")
    return "rules.json"


def test_hit_rates_are_those_of_hiding_each_item_in_turn_and_predicting(mltool, model):
    baskets = [basket for basket in NEW if len(basket) > 1]
    cases = [(hidden, [item for item in basket if item != hidden]) for basket in baskets for hidden in basket]
    weights = [1 / (len(shown) + 1) for _, shown in cases]
    write_rows("shown.csv", [shown for _, shown in cases])
    offers = [[row[0], *row[4].split(" & ")] for row in rows_of(mltool("predict", model, "shown.csv").out)[1:]]
    popular = [item for item, _ in Counter(item for basket in shopping(1000) for item in basket).most_common()]
    bestsellers = [[item for item in popular if item not in shown] for _, shown in cases]
    write_rows("many.csv", NEW * 60)
    report = mltool("evaluate", model, "many.csv", "--json").json
    assert (report["rows"], report["skipped"]) == (60 * len(baskets), 60 * (len(NEW) - len(baskets)))
    for key, ranked in (("metrics", offers), ("baseline", bestsellers)):
        for k in (1, 3, 5):
            hits = [hidden in items[:k] for (hidden, _), items in zip(cases, ranked, strict=True)]
            assert report[key][f"hit_rate_at_{k}"] == pytest.approx(np.average(hits, weights=weights), abs=0.01)
    assert report["metrics"]["coverage"] == len({item for items in offers for item in items}) / len(popular)
    assert report["verdict"] == "better"


def test_intervals():
    random = np.random.default_rng(0)
    hidden = np.zeros(300, np.int32)
    covered = 0
    for _ in range(400):
        offers, baseline = (np.where(random.random((300, 1)) < rate, 0, 1) for rate in (0.3, 0.2))
        intervals = score_offers(offers, baseline, hidden, 2).intervals
        covered += intervals["gain"][0] < 0.1 < intervals["gain"][1]
    assert 0.92 < covered / 400 < 0.98
    wilson = binomtest(int((offers == 0).sum()), 300).proportion_ci(method="wilson")
    assert intervals["hit_rate_at_1"] == pytest.approx(wilson, abs=1e-5)


def test_requirements_and_the_report(mltool, model):
    outcome = mltool("evaluate", model, "new.csv", "--require", "gain>0", "--require", "coverage>0.5")
    assert "clearly better than offering the bestsellers" in outcome.out and not outcome.err
    assert "hit_rate_at_1 is" in mltool("evaluate", model, "new.csv", "--require", "hit_rate_at_1>0.9", code=4).err
    assert "no 'auc'" in mltool("evaluate", model, "new.csv", "--require", "auc>0.5", code=2).err
    assert "--promote cannot" in mltool("evaluate", model, "new.csv", "--promote", "live.json", code=2).err
    assert "these very baskets" in mltool("evaluate", model, "old.csv").err
    assert "no basket has two items" in mltool("evaluate", model, write("ones.csv", "jam\ntea\njam,jam\n"), code=3).err


def test_unknown_items_are_misses(mltool, model):
    report = mltool("evaluate", model, write("odd.csv", "bread,butter\ncaviar,vodka\n" * 9), "--json").json
    assert (report["rows"], report["unknown"], report["metrics"]["hit_rate_at_5"]) == (18, 9, 0.5)


def test_every_layout_and_interface_gives_the_same_report(mltool, model):
    expected = mltool("evaluate", model, "new.csv", "--json").json["metrics"]
    long = pd.DataFrame([(n, item) for n, basket in enumerate(NEW) for item in basket], columns=["order", "item"])
    assert library.evaluate(model, long)["metrics"] == expected
    assert (
        library.load(model).evaluate(pd.crosstab(long["order"], long["item"]).reset_index(drop=True))["metrics"]
        == expected
    )
    piped = process("evaluate", model, "-", "--json", input=long.to_csv(index=False).encode())
    assert json.loads(piped.stdout)["metrics"] == expected


def test_a_table_has_a_cell_hidden(mltool):
    rows = [[colour, colour.upper() + " team"] for colour in ("red", "green", "blue")]
    write_rows("old.csv", [["shirt", "side"], *rows * 30])
    mltool("rules", "old.csv", "--layout", "table", "--model", "rules.json")
    report = mltool("evaluate", "rules.json", write_rows("new.csv", [["shirt", "side"], *rows * 20]), "--json").json
    assert report["metrics"]["hit_rate_at_1"] == report["baseline"]["hit_rate_at_3"] == 1
    assert report["baseline"]["hit_rate_at_1"] < 0.6


def test_a_model_of_format_1(mltool):
    report = mltool("evaluate", SAVED / "eclat.rules.json", DATA / "baskets.csv", "--json").json
    assert report["baseline"]["hit_rate_at_5"] > 0.5 and report["metrics"]["hit_rate_at_1"] > 0.5


@pytest.mark.parametrize("count", [200, 3000])
@pytest.mark.parametrize("sizes", [[4], [2, 2, 2, 2, 15]], ids=str)
def test_independent_items_get_offers_as_good_as_the_bestsellers(mltool, sizes, count):
    baskets = independent_baskets(np.resize(sizes, count + 3000), items=40, skew=0.8)
    named = [[f"item {item}" for item in basket] for basket in baskets]
    write_rows("old.csv", named[:count])
    write_rows("new.csv", named[count:])
    mltool("rules", "old.csv", "--layout", "baskets", "--max-length", 3, "--model", "rules.json")
    assert mltool("evaluate", "rules.json", "new.csv", "--json").json["verdict"] == "unclear"
    assert {row[3] for row in rows_of(mltool("predict", "rules.json", "new.csv").out)[1:]} == {"popular item"}


def test_retail_is_clearly_better_than_its_bestsellers(mltool, public_data):
    lines = (public_data / "baskets/retail.dat").read_text().splitlines(keepends=True)
    mltool("rules", write("old.dat", "".join(lines[:20_000:2])), "--model", "rules.json")
    new = write("new.dat", "".join(lines[1:20_000:2]))
    assert mltool("evaluate", "rules.json", new, "--json").json["intervals"]["gain"][0] > 0.01
