import numpy as np
import pytest
from scipy import stats

import mltool as api
from benchmarks import monitoring
from mltool.validation.two_sample_tests import most_significant_shift, population_stability_index, wilcoxon_p_value
from tests.helpers import customers, write_rows


def changed(rows=200, **changes):
    """Fresh customers, with each named column put through a function of its cell and its row number."""
    header, *body = customers(rows, seed=1)
    for number, row in enumerate(body):
        for name, change in changes.items():
            row[header.index(name)] = change(row[header.index(name)], number)
    return write_rows("new.csv", [header, *body])


def tenfold(cell, number):
    return float(cell) * 10


def test_fresh_rows_are_steady_whatever_their_dates_and_identifiers(mltool, churn_model):
    later = changed(joined=lambda *_: "2031-01-01")
    assert mltool("drift", churn_model, later, "--require", "drifted==0", "--quiet").err == ""
    report = mltool("drift", churn_model, later, "--json").json
    assert {column["name"] for column in report["columns"]} == {"age", "income", "city", "spend"}
    assert {one["name"]: one["reason"] for one in report["skipped"]} == {"customer_id": "identifier", "joined": "date"}


def test_each_kind_of_change_is_named(mltool, churn_model):
    path = changed(
        income=tenfold, age=lambda cell, n: cell if n % 4 else "", city=lambda cell, n: cell if n % 10 else "Nice"
    )
    report = mltool("drift", churn_model, path, "--json", "--require", "max_psi<0.25", code=4).json
    found = {one["name"]: one for one in report["columns"] if one["drifted"]}
    assert {name: [change["kind"] for change in one["changes"]] for name, one in found.items()} == {
        "income": ["distribution"],
        "age": ["gaps"],
        "city": ["unseen"],
    }
    assert (found["age"]["gaps"], found["city"]["unseen"], found["city"]["gaps"]) == (0.25, 0.1, 0)
    assert report["metrics"] == {"drifted": 3, "drifted_share": 0.75, "max_psi": found["income"]["psi"], "rows": 200}
    assert "'Nice'" in mltool("drift", churn_model, path).out
    assert "drifted since training" in mltool("drift", churn_model, path, "--strict", code=3).err
    mltool("drift", churn_model, path, "--ignore", "Income,age,city", "--require", "drifted==0")
    assert "Did you mean 'income'" in mltool("drift", churn_model, path, "--ignore", "incme", code=2).err


def test_batches_add_up_to_the_whole(mltool, churn_model, tmp_path):
    header, *rows = customers(300, seed=2)
    (tmp_path / "parts").mkdir()
    for part in range(3):
        write_rows(f"parts/{part}.csv", [header, *rows[100 * part : 100 * part + 100]])
    whole = mltool("drift", churn_model, write_rows("whole.csv", [header, *rows]), "--json").json
    assert mltool("drift", churn_model, "parts", "--json").json == whole


def test_text_in_another_language_has_drifted(mltool):
    random = np.random.default_rng(0)

    def texts(name, stem):
        words = [[stem + "abcdefghij"[n % 10] * (1 + n // 10) for n in random.integers(90, size=4)] for _ in range(200)]
        return write_rows(name, [["text", "y"], *([" ".join(row), n % 2] for n, row in enumerate(words))])

    mltool("train", texts("t.csv", "w"), "-t", "y", "-a", "logistic", "-o", "m.json")
    mltool("drift", "m.json", texts("same.csv", "w"), "--require", "drifted==0")
    assert "no known word" in mltool("drift", "m.json", texts("other.csv", "z")).out


def test_false_alarms_are_rare_and_a_tenfold_change_is_found():
    trials = [monitoring.trial(monitoring.awkward, 1000, 50, seed) for seed in range(60)]
    trials += [monitoring.trial(monitoring.awkward, 1000, 20_000, seed) for seed in range(5)]
    total = {key: sum(trial[key] for trial in trials) for key in ("alarms", "warnings", "found", "changes")}
    assert total["alarms"] <= 3 and total["warnings"] == 0
    assert total["found"] >= 0.99 * total["changes"] > 0


def test_the_statistics_agree_with_scipy():
    expected = stats.chi2_contingency([[100, 900], [14, 36]], lambda_="log-likelihood").pvalue
    assert most_significant_shift(np.array([100]), 1000, np.array([14]), 50).p_value == pytest.approx(expected)
    before, after = np.array([300, 300, 200, 200]), np.array([10, 10, 15, 25])
    samples = (np.repeat(range(4), counts) for counts in (before, after))
    expected = stats.mannwhitneyu(*samples, use_continuity=False).pvalue
    assert wilcoxon_p_value(before, after) == pytest.approx(expected, rel=0.02)
    expected = stats.entropy(before, after) + stats.entropy(after, before)
    assert population_stability_index(before * 1000, after * 1000) == pytest.approx(expected, rel=0.001)


def test_predict_warns_of_gross_drift_alone(mltool, churn_model):
    allowed = "--allow-drift", "income,age"
    assert "most values of 'income' are far" in mltool("predict", churn_model, changed(income=tenfold), *allowed).err
    assert "'age'" in mltool("predict", churn_model, changed(age=lambda cell, _: float(cell) / 10), *allowed).err
    assert mltool("predict", churn_model, changed(income=tenfold), *allowed, "--strict", code=3).out == ""
    assert mltool("predict", churn_model, changed(5, income=tenfold)).err == ""
    assert mltool("predict", churn_model, "today.csv", "--where", "age > 40").err == ""
    assert mltool("predict", churn_model, changed(income=lambda *_: 600, city=lambda *_: "Lyon")).err == ""


def test_from_python(mltool, churn_model):
    assert api.load(churn_model).drift("today.csv") == mltool("drift", churn_model, "today.csv", "--json").json
