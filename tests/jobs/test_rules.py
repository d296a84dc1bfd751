import json
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from pyarrow import parquet

from mltool.modelfile.file import checksum
from tests.baskets import brute_itemsets, brute_rules, shopping
from tests.helpers import SAMPLES, process, read_rows, rows_of, write, write_rows

SHOP = SAMPLES / "baskets.csv"
COLUMNS = ["antecedent", "consequent", "count", "support", "confidence", "lift", "leverage", "conviction", "p_value"]
MINERS = ["eclat", "apriori", "fp-growth"]


def test_file_json_and_report_tell_the_same(mltool):
    options = ("rules", SHOP, "--min-support", "4%", "--min-confidence", 0.6)
    report = mltool(*options, "-o", "rules.csv", "--json").json
    counts = brute_itemsets(shopping(None), 60, 5)
    expected = {rule: both for rule, (left, _, both) in brute_rules(counts).items() if 10 * both >= 6 * left}
    header, *rows = read_rows("rules.csv")
    assert header == list(report["top"][0]) == COLUMNS
    assert {(frozenset(row[0].split(" & ")), frozenset([row[1]])): int(row[2]) for row in rows} == expected
    assert (report["transactions"], report["itemsets"], report["rules"]) == (1500, len(counts), len(expected))
    assert [rule["lift"] for rule in report["top"]] == sorted((float(row[5]) for row in rows), reverse=True)[:20]
    best = report["top"][0]
    assert f"if {' and '.join(best['antecedent'])}, then {best['consequent'][0]}" in mltool(*options).out
    mltool(*options, "-o", "rules.parquet")
    assert parquet.read_table("rules.parquet")["count"].to_pylist() == [int(row[2]) for row in rows]


def test_the_same_bytes_for_any_miner_and_threads(mltool):
    write("many.csv", SHOP.read_text() * 12)
    runs = [("-a", name, "--threads", threads) for name in MINERS for threads in (1, 3)]
    assert len({mltool("rules", "many.csv", "--min-count", 24, "-o", "-", "-q", *run).out for run in runs}) == 1


@pytest.mark.parametrize("support", ["0.07", "7%", "0,07", "7e-2"])
def test_support_exactly_at_the_threshold(mltool, support):
    write("baskets.csv", "jam,tea\n" * 7 + "rice\n" * 93)
    assert mltool("rules", "baskets.csv", "--min-support", support, "--json").json["rules"] == 2


def test_with_no_thresholds_it_finds_the_planted_rules_and_says_what_it_chose(mltool):
    report = mltool("rules", SHOP, "--top", 1000, "--json").json
    assert 50 <= report["rules"] == report["rules_beating_chance"] < 1000
    assert (["beer"], ["crisps"]) in [(rule["antecedent"], rule["consequent"]) for rule in report["top"]]
    assert not {"soap", "rice", "tea"} & {item for rule in report["top"] for item in rule["consequent"]}
    assert f"--min-count {report['min_count']}" in report["notes"][0]


def test_rules_no_better_than_chance(mltool):
    held = np.random.default_rng(0).random((600, 12)) < 0.3
    write_rows("noise.csv", [[f"item {chr(97 + item)}" for item in np.flatnonzero(row)] for row in held])
    assert "No rule is clearly better than chance" in mltool("rules", "noise.csv").out
    report = mltool("rules", "noise.csv", "--min-support", "8%", "--top", 500).out
    assert "Could be chance" in report and "is less likely *" in report


def test_filters(mltool):
    def top(*options):
        return mltool("rules", SHOP, "--min-count", 30, "--top", 9999, "--json", *options).json["top"]

    every = top("--max-consequent", 2)
    assert {len(rule["consequent"]) for rule in every} == {1, 2}
    assert top("--min-lift", 3) == [rule for rule in top() if rule["lift"] >= 3]
    assert top("--consequent", "Whole Milk") == [rule for rule in top() if rule["consequent"] == ["whole milk"]]
    either = top("--antecedent", "jam", "--antecedent", "beer")
    assert either == [rule for rule in top() if {"jam", "beer"} & set(rule["antecedent"])]
    assert {len(rule["antecedent"]) for rule in top("--max-length", 2)} == {1}
    assert 0 < len(top("--prune")) < len(top())
    assert "Did you mean 'butter'?" in mltool("rules", SHOP, "--consequent", "buter", code=3).err


def test_top_cuts_the_table_but_not_the_model(mltool):
    report = mltool(
        "rules", SHOP, "--min-count", 60, "--top", 3, "-o", "rules.csv", "--model", "rules.json", "--json"
    ).json
    assert len(read_rows("rules.csv")) - 1 == len(report["top"]) == 3
    assert len(json.loads(Path("rules.json").read_text())["rules"]["lifts"]) == report["rules"] > 3


def test_the_model_has_rules_that_are_too_rare_for_the_report(mltool):
    write("baskets.csv", SHOP.read_text() + "caviar,vodka\n" * 8)
    assert mltool("rules", "baskets.csv", "--model", "rules.json", "--json").json["min_count"] > 8
    assert rows_of(mltool("predict", "rules.json", write("new.csv", "caviar\n")).out)[1][::3] == ["vodka", "caviar"]


def test_the_support_of_a_model_rises_until_its_itemsets_are_few_enough(mltool, monkeypatch):
    monkeypatch.setattr("mltool.algorithms.rules.mining.PRACTICAL_ITEMSETS", 500)
    mltool("rules", SHOP, "--model", "rules.json")
    min_count = json.loads(Path("rules.json").read_text())["min_count"]
    assert (
        len(brute_itemsets(shopping(None), min_count, 4)) <= 500 < len(brute_itemsets(shopping(None), min_count / 2, 4))
    )


@pytest.mark.parametrize(("kind", "expected"), [("closed", [["a", "1", "3", "0.75"]]), ("maximal", [])])
def test_a_length_limit_makes_no_itemset_closed_or_maximal(mltool, kind, expected):
    write("baskets.csv", "a,b,c\na,b,c\na\nd\n")
    found = mltool("rules", "baskets.csv", "--itemsets", kind, "--min-count", 2, "--max-length", 2, "-o", "-").out
    assert rows_of(found) == [["itemset", "size", "count", "support"], *expected]


@pytest.mark.parametrize(
    "options",
    [
        "--min-support 5",
        "--min-support 0",
        "--min-support nan",
        "--min-confidence 101%",
        "--min-lift nan",
        "--min-support 0.1 --min-count 3",
        "--itemsets all --prune",
        "--itemsets all --model m.json",
        "--max-length 1",
        "-a boosting",
        "-a eclair",
        "--layout baskets --transaction x",
        "-o rules.json",
        "-o same --model same",
    ],
)
def test_wrong_usage(mltool, options):
    mltool("rules", SHOP, *options.split(), code=2)
    assert not list(Path().iterdir())


def test_an_explosion_leaves_the_old_output(mltool):
    write("baskets.csv", "x\ny\n" + ",".join(f"p{item}" for item in range(60)) + "\n")
    error = mltool("rules", "baskets.csv", "--min-count", 1, "-o", write("rules.csv", "old"), code=3).err
    assert "limit of 20,000,000" in error and Path("rules.csv").read_text() == "old"
    assert "also an input" in mltool("rules", "baskets.csv", "-o", "baskets.csv", code=2).err


def test_names_stay_text(mltool):
    write_rows("baskets.csv", [["=1+1", "salt & pepper", "[bold]\x1b[2J"]] * 3 + [["tea"]] * 3)
    outcome = mltool("rules", "baskets.csv", "--itemsets", "maximal", "--min-count", 3, "-o", "sets.csv")
    assert read_rows("sets.csv")[2][0] == '"=1+1" & [bold]\x1b[2J & "salt & pepper"'
    assert "[bold]\\x1b[2J" in outcome.out


def test_neither_pandas_nor_scipy_is_loaded(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    for arguments in (("rules", SHOP, "--model", tmp_path / "m", "-o", "-"), ("predict", tmp_path / "m", SHOP)):
        done = process(*arguments)
        assert done.returncode == 0 and b" pandas\n" not in done.stderr and b" scipy\n" not in done.stderr


@pytest.fixture
def model(mltool):
    write("old.csv", "bread,butter\n" * 6 + "bread,butter,jam\n" * 3 + "bread\n" + "beer,crisps\n" * 5 + "tea\n" * 5)
    mltool("rules", "old.csv", "--min-count", 3, "--model", "rules.json")
    return "rules.json"


def test_recommendations(mltool, model):
    outcome = mltool("predict", model, write("new.csv", "Bread\n\nbeer,caviar\ntea\ncrisps,bread,beer,butter\n"))
    assert rows_of(outcome.out) == [
        ["prediction", "confidence", "lift", "because", "alternatives"],
        ["butter", "0.9", "2", "bread", "beer & crisps & tea & jam"],
        ["bread", "0.5", "1", "popular item", "butter & beer & crisps & tea"],
        ["crisps", "1", "4", "beer", "bread & butter & tea & jam"],
        ["bread", "0.5", "1", "popular item", "butter & beer & crisps & jam"],
        ["tea", "0.25", "1", "popular item", "jam"],
    ]
    assert "'caviar' at new.csv, line 3" in outcome.err


@pytest.mark.parametrize(
    ("content", "first"),
    [
        ("bread;tea\nbeer;tea\n", []),
        ("T1,bread\nT2,beer\n", ["id", "T1", "T2"]),
        ("order,item\n7,bread\n9,beer\n7,tea\n", ["order", "7", "9"]),
        ("cart,product\nA,bread\nB,beer\n", ["cart", "A", "B"]),
        ("['bread']\n['beer']\n", []),
        ("bread,beer,tea\n1,0,0\n0,1,1\n", []),
    ],
)
def test_new_baskets_in_any_layout(mltool, model, content, first):
    columns = list(map(list, zip(*rows_of(mltool("predict", model, write("new.csv", content)).out), strict=True)))
    assert columns[:-4] == [first] * bool(first) + [["prediction", "butter", "crisps"]]


def test_a_short_table_keeps_its_header(mltool, model):
    assert len(rows_of(mltool("predict", model, write("new.csv", "id,items\n")).out)) == 1
    rows = rows_of(mltool("predict", model, write("new.csv", "order,item\n7,bread\n")).out)
    assert [row[:2] for row in rows] == [["order", "prediction"], ["7", "butter"]]


def test_a_first_basket_of_new_items_is_no_header(mltool, model):
    write("new.csv", "caviar,vodka\nbread,tea\nbeer,tea\n")
    assert "--no-header" in mltool("predict", model, "new.csv", code=3).err
    assert [row[0] for row in rows_of(mltool("predict", model, "new.csv", "--no-header").out)[1:]] == [
        "bread",
        "butter",
        "crisps",
    ]


def test_keep_copies_the_basket(mltool, model):
    rows = rows_of(mltool("predict", model, write("new.csv", "tea, beer,\n"), "--keep", "all", "--as", "next").out)
    assert [row[:2] for row in rows] == [["basket", "next"], ["tea & beer", "crisps"]]


def test_a_model_of_long_form_remembers_its_columns(mltool):
    rows = [[n // 9, n % 9, item] for n, basket in enumerate(shopping(900)) for item in basket]
    write_rows("till.csv", [["who", "when", "what"], *rows])
    mltool("rules", "till.csv", "--transaction", "who,when", "--model", "rules.json")
    found = rows_of(mltool("predict", "rules.json", write("new.csv", "What,when,who\nbeer,1,2\n")).out)
    assert [row[:3] for row in found] == [["who", "when", "prediction"], ["2", "1", "crisps"]]
    assert rows_of(mltool("predict", "rules.json", write("new.csv", "beer\n")).out)[1][0] == "crisps"
    assert len(rows_of(mltool("predict", "rules.json", write("new.csv", "who,when,what\n")).out)) == 1


def test_a_model_of_a_table_fills_missing_values_and_contradicts_no_cell(mltool):
    rows = [[size, "big" if size >= 20 else "small"] for size in range(40) for _ in range(3)]
    write_rows("table.csv", [["size", "label"], *rows])
    options = ("--layout", "table", "--consequent", "label", "--min-count", 5, "--model", "rules.json")
    assert mltool("rules", "table.csv", *options, "--json").json["rules"] == 4
    found = rows_of(mltool("predict", "rules.json", write("new.csv", "label,size\n,99\n,19.5\nsmall,30\n")).out)
    assert [row[0] for row in found[1:]] == ["label=big", "label=small", ""]
    assert rows_of(mltool("predict", "rules.json", write("new.csv", "size\n99\n")).out)[1][0] == "label=big"
    assert "no column 'size'" in mltool("predict", "rules.json", write("new.csv", "label\nbig\n"), code=3).err


@pytest.mark.parametrize(
    "damage",
    [
        lambda rules: rules["antecedents"][1].__setitem__(0, 99),
        lambda rules: rules["consequents"][1].__setitem__(0, -1),
        lambda rules: rules["antecedents"][0].__setitem__(1, 10**6),
        lambda rules: rules["lifts"].pop(),
        lambda rules: rules["scores"].pop(),
    ],
)
def test_a_damaged_model_never_reaches_a_kernel(mltool, model, damage):
    content = json.loads(Path(model).read_text())
    del content["checksum"]
    damage(content["rules"])
    write(model, json.dumps({**content, "checksum": checksum(content)}))
    assert "damaged: its" in mltool("predict", model, "old.csv", code=3).err


def test_a_model_with_no_rules(mltool, model):
    mltool("rules", "old.csv", "--min-count", 99, "--model", model)
    assert rows_of(mltool("predict", model, write("new.csv", "bread\n")).out)[1][:4] == [
        "butter",
        "0.45",
        "1",
        "popular item",
    ]


def test_a_chosen_consequent_is_offered_only_where_a_rule_applies(mltool, model):
    twice = write("twice.csv", Path("old.csv").read_text() * 2)  # Enough for the rule to be significant.
    mltool("rules", twice, "--consequent", "crisps", "--model", model)
    assert [row[0] for row in rows_of(mltool("predict", model, write("new.csv", "beer\ntea\n")).out)[1:]] == [
        "crisps",
        "",
    ]


@pytest.mark.parametrize("name", MINERS)
def test_the_published_groceries_rules(mltool, public_data, name):
    options = ("--min-support", 0.006, "--min-confidence", 0.25, "--top", 999, "-a", name, "--json")
    top = mltool("rules", public_data / "baskets/groceries.csv", *options).json["top"]
    assert Counter(len(rule["antecedent"]) + 1 for rule in top) == {2: 150, 3: 297, 4: 16}
    assert (top[0]["antecedent"], top[0]["consequent"]) == (["herbs"], ["root vegetables"])
    assert top[0]["lift"] == pytest.approx(3.956477)


@pytest.mark.parametrize("name", MINERS)
@pytest.mark.parametrize(
    ("file", "counts"),
    [
        ("groceries.csv", {"1%": 333, "0.6%": 747}),
        ("chess.dat", {"90%": 622, "80%": 8227, "70%": 48_731}),
        ("mushroom.dat", {"50%": 153, "30%": 2735, "20%": 53_583}),
        ("retail.dat", {"1%": 159, "0.5%": 580}),
        ("T10I4D100K.dat", {"1%": 385}),
    ],
)
def test_known_itemset_counts(mltool, public_data, name, file, counts):
    options = (public_data / "baskets" / file, "--itemsets", "all", "-a", name, "--json", "--strict")
    assert {
        support: mltool("rules", *options, "--min-support", support).json["itemsets"] for support in counts
    } == counts
