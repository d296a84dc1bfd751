import itertools

import numpy as np
import pytest

from tests.helpers import read_rows, write, write_rows


def best_by_dynamic_programming(values, weights, capacity):
    best = np.zeros(capacity + 1, int)
    for value, weight in zip(values, weights, strict=True):
        best[weight:] = np.maximum(best[weight:], best[:-weight] + value)
    return best[capacity]


@pytest.mark.parametrize("count", [12, 50, 150])
@pytest.mark.parametrize("kind", ["uncorrelated", "weakly correlated", "strongly correlated"])
def test_knapsacks_match_dynamic_programming(mltool, count, kind):
    random = np.random.default_rng(count)
    weights, noise = random.integers(20, 200, (2, count))
    values = {"u": noise, "w": weights + noise // 5 - 20, "s": weights + 20}[kind[0]]
    capacity = int(weights.sum() * 0.4)
    write_rows("items.csv", [["value", "weight"], *zip(values, weights, strict=True)])
    goals = ["--maximize", "sum(value)", "--subject-to", f"sum(weight)<={capacity}"]
    best = mltool("evolve", "--choose", "items.csv", *goals, "--json").json["best"]
    rows = np.array(best["chosen"]) - 1
    assert best["value"] == values[rows].sum() == best_by_dynamic_programming(values, weights, capacity)
    assert weights[rows].sum() <= capacity


@pytest.mark.parametrize(
    ("objective", "constraints", "reference"),
    [
        ("sum(a)", ["sum(b) >= 300", "count() == 5"], lambda a, b: (sum(a), sum(b) >= 300 and len(a) == 5)),
        ("sum(a - b)", ["sum(a) <= 150", "sum(b) <= 260"], lambda a, b: (sum(a - b), sum(a) <= 150 and sum(b) <= 260)),
        ("abs(sum(a) - 333)", ["max(b) <= 80"], lambda a, b: (abs(sum(a) - 333), max(b) <= 80)),
        ("mean(a)", ["count(b > 50) >= 3"], lambda a, b: (a.mean(), sum(b > 50) >= 3)),
    ],
)
def test_other_selections_match_brute_force(mltool, objective, constraints, reference):
    table = np.random.default_rng(4).integers(1, 100, (11, 2))
    subsets = [list(rows) for size in range(1, 12) for rows in itertools.combinations(range(11), size)]
    expected = min(value for value, allowed in (reference(*table[rows].T) for rows in subsets) if allowed)
    options = [part for constraint in constraints for part in ("--subject-to", constraint)]
    write_rows("items.csv", [["a", "b"], *table])
    found = mltool("evolve", "--choose", "items.csv", "--minimize", objective, *options, "--json").json
    assert found["best"]["value"] == pytest.approx(expected)


def test_rows_keep_their_names_and_spelling(mltool):
    write("items.csv", "Weight;Name;e;kind\n0,1;=tent;5,00;a\n0,2;stove;4,00;A\n0,3;rope;8,00;a\n0,05;pan;9,00;b\n")
    goals = ["--maximize", "sum(e)", "--subject-to", "sum(weight)<=0.3", "--subject-to", "all(kind == 'a')"]
    best = mltool("evolve", "--choose", "items.csv", *goals, "-o", "chosen.csv", "--json").json["best"]
    assert (best["value"], best["chosen"], best["rows"]) == (9, ["=tent", "stove"], [1, 2])
    assert read_rows("chosen.csv")[1:] == [["0,1", "=tent", "5,00", "a"], ["0,2", "stove", "4,00", "A"]]


def test_mistakes(mltool):
    problem = ["evolve", "--choose", write("items.csv", "name,value,weight\na,1,2\nb,2,\n"), "--maximize"]
    assert "line 3" in mltool(*problem, "sum(weight)", code=3).err
    assert "Did you mean 'value'" in mltool(*problem, "sum(valeu)", code=3).err
    assert "for each row" in mltool(*problem, "value", code=2).err
    assert "also an input" in mltool(*problem, "sum(value)", "-o", "items.csv", code=2).err
    mltool(*problem, "sum(value)", "--subject-to", "count() > 2", "--evaluations", 99, code=4)


@pytest.mark.parametrize("seed", range(12))
def test_sums_of_any_sign_match_brute_force(mltool, seed):
    random = np.random.default_rng(seed)
    table, subsets = random.integers(-30, 60, (12, 3)), np.array(list(np.ndindex(*[2] * 12)))
    gain, load, cover = (subsets @ table).T
    known = random.integers(len(subsets))  # The limits are those of one subset, so that some subset meets them.
    allowed = (load <= load[known]) & (cover == cover[known] if seed % 3 == 0 else cover > cover[known] - 1)
    limits = f"sum(b) <= {load[known]} and sum(c) " + (f"> {cover[known] - 1}" if seed % 3 else f"== {cover[known]}")
    goals = ["--maximize", "sum(a)", "--subject-to", limits, "--evaluations", 500, "--json"]
    found = mltool("evolve", "--choose", write_rows("items.csv", [list("abc"), *table]), *goals).json
    assert found["best"]["value"] == gain[allowed].max()


def test_all_covers_only_the_chosen_rows(mltool):
    write("items.csv", "name,value,weight\na,5,1\nb,9,7\nc,3,2\n")
    goals = ["--maximize", "sum(value)", "--subject-to", "all(weight <= 2)", "--evaluations", 500]
    assert mltool("evolve", "--choose", "items.csv", *goals, "--json").json["best"]["chosen"] == ["a", "c"]


def test_a_text_that_no_row_has_gets_a_warning(mltool):
    write("items.csv", "kind,value\nFood,5\ntool,9\nFood,3\n")
    problem = ["evolve", "--choose", "items.csv", "--maximize", "sum(value)", "--evaluations", 200, "--subject-to"]
    assert "'kind' is never 'fod'. Did you mean 'food'" in mltool(*problem, "count(kind == 'fod') <= 1").err
    assert mltool(*problem, "count(kind == 'food') <= 1").err == ""
