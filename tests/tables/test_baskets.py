"""The same baskets, saved in the ways that people save them, give the same rules."""

import gzip
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet

from tests.baskets import brute_itemsets, shopping
from tests.helpers import process, rows_of, write, write_rows

BASKETS = shopping()
WIDTH = max(map(len, BASKETS))
ITEMS = sorted({item for basket in BASKETS for item in basket})
SLOTS = [f"Item {place + 1}" for place in range(WIDTH)]
ITEMSETS = ("--itemsets", "all", "--min-count", 4, "-o", "-", "--json")


def lines(separator=",", form="{1}", baskets=BASKETS):
    return "".join(form.format(number, separator.join(basket)) + "\n" for number, basket in enumerate(baskets, 1))


def coded(form, baskets=BASKETS):
    return "".join(form.format(n * 7919 % 65521, ",".join(basket)) + "\n" for n, basket in enumerate(baskets, 1))


def padded(filler=""):
    return [basket + [filler] * (WIDTH - len(basket)) for basket in BASKETS]


def long(form):
    return "".join(form.format(n, item) + "\n" for n, basket in enumerate(BASKETS, 1) for item in basket)


def ticks(yes, no):
    return [[yes.format(item) if item in basket else no for item in ITEMS] for basket in BASKETS]


FILES = {
    "commas": lines(),
    "semicolons": lines(";"),
    "tabs": lines("\t"),
    "pipes and spaces": lines(" | "),
    "Windows": "\ufeff" + lines().replace("\n", "\r\n"),
    "old Mac": lines().replace("\n", "\r"),
    "no last line end": lines().rstrip(),
    "blank lines": lines(form="{1}\n\n,,"),
    "separator at the end": lines(form="{1},"),
    "title": "Till export, March\n\n" + lines(),
    "comments": "# till 4\n# a basket on each line\n" + lines(),
    "sep line": "sep=;\n" + lines(";"),
    "one header": "Items\n" + lines(),
    "quoted items": lines('","', '"{1}"'),
    "quoted lines": lines(form='"{1}"'),
    "an item twice": lines(baskets=[[*basket, basket[0]] for basket in BASKETS]),
    "stray capitals": lines().replace("bread", "BREAD ", 3),
    "identifiers": lines(form="T{0},{1}"),
    "identifiers and colons": lines(", ", "{0}: {1}"),
    "identifiers and tabs": lines(form="{0}\t{1}"),
    "unsorted identifiers": coded("{},{}"),
    "unsorted codes": coded("T{},{}"),
    "hexadecimal identifiers": coded("{:04x},{}"),
    "hexadecimal identifiers and colons": coded("{:04x}: {}"),
    "full-width letters and full stops": lines().replace("bread", "\uff42read", 3).replace("milk", "milk.", 3),
    "dates first": lines(form="2024-01-01,{1}"),
    "padded": lines(baskets=padded()),
    "padded by R": lines(baskets=padded("NA")),
    "slots": lines(baskets=[SLOTS, *padded()]),
    "slots, joined": lines(baskets=[SLOTS, *padded()[:50], SLOTS, *padded()[50:]]),
    "slots, ragged": lines(baskets=[SLOTS, *BASKETS]),
    "slots between others": ",".join(["order", *SLOTS, "paid\n"]) + lines(form="{0},{1},9.50", baskets=padded()),
    "slots from pandas": "," + ",".join(map(str, range(WIDTH))) + "\n" + lines(form="{0},{1}", baskets=padded()),
    "list cells": "tid,items\n" + lines(form='{0},"{1}"'),
    "list cells, unquoted": "tid,items\n" + lines(form="{0},{1}"),
    "list cells, semicolons": "tid;items\n" + lines(form="{0};{1}"),
    "list cells from Python": "date,products\n" + lines("', '", "2024-01-01,\"['{1}']\""),
    "Python lists": lines("', '", "['{1}']"),
    "JSON lists": lines('", "', '["{1}"]'),
    "sets": lines(form="{{{1}}}"),
    "list cells beside a date": "date,product,city\n" + lines("', '", "2024-01-01,\"['{1}']\",Rome"),
    "long": "receipt,product,qty\n" + long("{},{},1"),
    "long, unsorted": "item,order_id\n" + "".join(sorted(long("{1},A{0}").splitlines(keepends=True))),
    "long, other names": "Kassenzettel;Ware\n" + long("{};{}"),
    "one-hot": lines(baskets=[ITEMS, *ticks("1", "0")]),
    "one-hot words": lines(baskets=[ITEMS, *ticks("True", "False")]),
    "one-hot ticks": lines(baskets=[ITEMS, *ticks("x", "")]),
    "one-hot check marks": lines(baskets=[ITEMS, *ticks("✓", "")]),
    "one-hot in German": lines(baskets=[ITEMS, *ticks("Ja", "Nein")]),
    "quantities": ",".join(["id", *ITEMS]) + "\n" + lines(form="{0},{1}", baskets=ticks("3", "0")),
}


def itemsets_in(text):
    return {frozenset(row[0].split(" & ")): int(row[2]) for row in rows_of(text)[1:]}


def assert_read_right(mltool, *arguments):
    outcome = mltool("rules", *arguments, *ITEMSETS, "--strict")
    assert f'"transactions": {len(BASKETS)},' in outcome.err
    assert itemsets_in(outcome.out) == brute_itemsets(BASKETS, 4)


@pytest.mark.parametrize("name", FILES)
def test_text_files(mltool, name):
    assert_read_right(mltool, write("baskets.csv", FILES[name]))


def test_other_containers(mltool):
    assert_read_right(mltool, write("baskets.csv.gz", gzip.compress(lines().encode())))
    assert_read_right(mltool, write("baskets.txt", lines().encode("utf-16")), "--encoding", "utf-16")
    parquet.write_table(pa.table({"id": range(len(BASKETS)), "bought": BASKETS}), "baskets.parquet")
    assert_read_right(mltool, "baskets.parquet")
    Path("days").mkdir()
    write("days/1.csv", lines(baskets=BASKETS[:70]))
    write("days/2.csv", lines(";", baskets=BASKETS[70:]))
    assert_read_right(mltool, "days")


@pytest.mark.parametrize("name", ["commas", "long"])
def test_a_compressed_pipe(name):
    done = process("rules", "-", *ITEMSETS, input=gzip.compress(FILES[name].encode()))
    assert itemsets_in(done.stdout.decode()) == brute_itemsets(BASKETS, 4)


def test_numbers_between_blanks(mltool):
    numbered = [[str(ITEMS.index(item)) for item in basket] for basket in BASKETS]
    write("baskets.dat", "@CONVERTED_FROM_TEXT\n" + lines("  ", " {1} ", numbered))
    assert itemsets_in(mltool("rules", "baskets.dat", *ITEMSETS).out) == brute_itemsets(numbered, 4)


@pytest.mark.parametrize("text", ["a b c\na b\n", "a,b\na,c\nb,c\n", "item1,item2\nitem2,item3\nitem3\n"])
def test_a_few_short_lines(mltool, text):
    found = mltool("rules", write("baskets.txt", text), "--itemsets", "all", "--min-count", 1, "-o", "-").out
    assert itemsets_in(found) == brute_itemsets([line.replace(",", " ").split() for line in text.splitlines()], 1)


def test_unsorted_identifiers_before_numbered_items(mltool):
    numbered = [[str(ITEMS.index(item)) for item in basket] for basket in BASKETS]
    write("baskets.csv", coded("{},{}", numbered))
    assert itemsets_in(mltool("rules", "baskets.csv", *ITEMSETS).out) == brute_itemsets(numbered, 4)


@pytest.mark.parametrize("first", ["\uff54ea,\uff4aam", "tea.,jam."])
def test_other_spellings_on_the_first_line_are_no_header(mltool, first):
    write("baskets.csv", f"{first}\njam,tea\ntea,bread\nbread,jam\ntea,jam\n")
    found = mltool("rules", "baskets.csv", "--min-count", 1, "--json").json
    assert (found["transactions"], found["items"]) == (5, 3)


@pytest.mark.parametrize("key", ["order", "customer"])
def test_a_comma_that_may_be_part_of_a_name(mltool, key):
    write("till.csv", f"{key},items\n" + long('{},"{}, fresh"'))
    assert "--layout long" in mltool("rules", "till.csv", code=3).err
    found = mltool("rules", "till.csv", "--layout", "long", *ITEMSETS).out.replace(", fresh", "")
    assert itemsets_in(found) == brute_itemsets(BASKETS, 4)


def test_lists_beside_a_date_that_repeats(mltool):
    assert_read_right(mltool, write("till.csv", "date,items\n" + lines(form='2024-01-01,"{1}"')))


def test_a_few_even_lines_could_be_a_table(mltool):
    write("few.csv", "tea,cake\nbread,jam\nbread,milk\nbread,milk\n")
    assert "--layout baskets, or --header" in mltool("rules", "few.csv", code=3).err
    for option, count in [("--layout=baskets", 4), ("--header", 3)]:
        assert mltool("rules", "few.csv", option, "--min-count", 1, "--json").json["transactions"] == count


@pytest.mark.parametrize("units", ["(no),(list)", "-,text", ",names"])
@pytest.mark.parametrize("form", ['{0},"{1}"', "{0},{1}"])
def test_a_row_of_units_is_no_basket(mltool, units, form):
    write("till.csv", f"tid,items\n{units}\n" + lines(form=form))
    assert "--skip-rows 2 --no-header" in mltool("rules", "till.csv", code=3).err
    assert_read_right(mltool, "till.csv", "--skip-rows", 2, "--no-header")
    assert mltool("rules", "till.csv", "--header", "--json").json["transactions"] == len(BASKETS) + 1


@pytest.mark.parametrize(("top", "rows"), [("brand new\n\n", 4), ("#1 lager\n", 3), ("# till 4\n", 2)])
def test_predict_keeps_a_first_basket_of_new_items(mltool, top, rows):
    mltool("rules", write("baskets.csv", lines()), "--model", "rules.json")
    assert len(rows_of(mltool("predict", "rules.json", write("new.csv", top + "jam\nbread,milk\n")).out)) == 1 + rows


def test_a_file_of_many_blocks(mltool):
    write("baskets.csv", lines(baskets=BASKETS * 200).replace("bread", "Bread", 9000))
    found = itemsets_in(mltool("rules", "baskets.csv", "--itemsets", "all", "--min-count", 800, "-o", "-").out.lower())
    assert found == {itemset: 200 * count for itemset, count in brute_itemsets(BASKETS, 4).items()}


def test_codes_that_differ_only_in_zeros_or_case_stay_apart(mltool):
    write("baskets.csv", "007,7,a\n007,A\n7,a,A,b\n" * 3)
    assert mltool("rules", "baskets.csv", "--min-count", 1, "--json").json["items"] == 5


def test_a_title_that_could_be_a_basket_gets_a_warning(mltool):
    write("baskets.csv", "Till export\n" + lines())
    assert "line 1: no other basket has 'Till export'" in mltool("rules", "baskets.csv").err
    assert_read_right(mltool, "baskets.csv", "--skip-rows", 1)


def test_long_form_without_a_header_is_not_taken_for_baskets(mltool):
    write("till.csv", long("{},{}"))
    assert "--no-header" in mltool("rules", "till.csv", code=3).err
    assert_read_right(mltool, "till.csv", "--no-header")


def test_a_header_whose_names_are_also_the_cells_below(mltool):
    write("table.csv", lines(baskets=[ITEMS, *ticks("{}", "")]))
    assert "--header" in mltool("rules", "table.csv", code=3).err
    assert_read_right(mltool, "table.csv", "--header")


def test_several_possible_keys_are_listed_with_their_baskets(mltool):
    rows = [[f"M{n // 4}", f"2024-01-0{n % 4 + 1}", item] for n, basket in enumerate(BASKETS) for item in basket]
    write_rows("till.csv", [["member", "date", "item"], *rows])
    error = mltool("rules", "till.csv", code=3).err
    assert "'member' (30 baskets) or 'date' (4 baskets) or 'member,date' (120 baskets)" in error
    assert_read_right(mltool, "till.csv", "--transaction", "Member,date")


def test_rows_without_a_key_are_no_basket(mltool):
    write("till.csv", FILES["long"] + ",jam,1\nNA,tea,1\nNA,jam,1\n")
    outcome = mltool("rules", "till.csv", *ITEMSETS)
    assert "3 rows with a missing value in 'receipt'" in outcome.err
    assert itemsets_in(outcome.out) == brute_itemsets(BASKETS, 4)


@pytest.mark.parametrize("options", [("--item", "product"), ("--transaction", "order", "--item", "product")])
def test_a_transaction_on_one_row_lists_its_items(mltool, options):
    write("till.csv", "order,date,product\n" + lines(form='{0},2024-01-01,"{1}"'))
    assert_read_right(mltool, "till.csv", *options)


def first_row_only(form):
    """A row for each item. The form takes a number, a day and the item, and only first rows have all three."""
    return "".join(
        form.format(*(("", "") if place else (n, f"2024-01-{n // 9 + 1:02}")), item) + "\n"
        for n, basket in enumerate(BASKETS)
        for place, item in enumerate(basket)
    )


@pytest.mark.parametrize(
    ("header", "form", "options"),
    [
        ("receipt,product", "{0},{2}", ""),
        ("Beleg;Ware", "{0};{2}", ""),
        ("product,order_id,qty", "{2},{0},1", ""),
        ("day,ref,what", "{1},{0},{2}", "--transaction day,ref --item what"),
    ],
)
def test_a_key_on_only_the_first_row_of_each_basket(mltool, header, form, options):
    assert_read_right(mltool, write("till.csv", f"{header}\n{first_row_only(form)}"), *options.split())


def test_a_key_on_first_rows_that_recurs_needs_the_option(mltool):
    write("till.csv", "receipt,product\n" + first_row_only("{0},{2}") + f"0,{BASKETS[0][0]}\n")
    assert "--fill-down" in mltool("rules", "till.csv", code=3).err
    assert_read_right(mltool, "till.csv", "--fill-down")
    mltool("rules", "till.csv", "--fill-down", "--model", "rules.json")
    assert len(rows_of(mltool("predict", "rules.json", "till.csv").out)) == 1 + len(BASKETS)


def test_a_filter_cannot_drop_the_row_that_has_the_key(mltool):
    write("till.csv", "receipt,product\n" + first_row_only("{0},{2}"))
    assert "only on a basket's first row" in mltool("rules", "till.csv", "--where", "product != 'jam'", code=3).err


@pytest.mark.parametrize("amounts", [[1, 2, 3, 4, 5], [0.25, 1.5], [12, 24, 250]], ids=str)
@pytest.mark.parametrize("full", [0.2, 0.6, 0.9])
def test_a_zero_quantity_is_absent_however_full_the_table(mltool, amounts, full):
    random = np.random.default_rng(0)
    quantities = random.choice(amounts, (200, 5)) * (random.random((200, 5)) < full)
    quantities[:, 0] = random.integers(1, 4, 200)  # Every basket has some.
    quantities[7, 1] = -1  # A return.
    write_rows("table.csv", [ITEMS[:5], *quantities.tolist()])
    baskets = [[ITEMS[item] for item in np.flatnonzero(row > 0)] for row in quantities]
    assert itemsets_in(mltool("rules", "table.csv", *ITEMSETS).out) == brute_itemsets(baskets, 4)


def test_measurements_with_a_stray_zero_are_no_quantities(mltool):
    write_rows("table.csv", [list("abcde"), *np.random.default_rng(0).integers(100, size=(500, 5)).tolist()])
    assert mltool("rules", "table.csv", "--json").json["items"] == 5 * 4


def test_a_wide_export_with_unknown_names_is_not_taken_for_a_table(mltool):
    rows = [[n, "Mon", f"thing{(7 * n + k) % 30}", 1, 2.5] for n in range(90) for k in range(n % 4 + 1)]
    write_rows("till.csv", [["ref", "day", "what", "many", "paid"], *rows])
    assert "a transaction could be 'ref' (90 baskets)" in mltool("rules", "till.csv", code=3).err
    assert mltool("rules", "till.csv", "--layout", "table", "--json").json["transactions"] == len(rows)


def test_where_leaves_out_returns(mltool):
    assert_read_right(mltool, write("till.csv", FILES["long"] + "1,jam,-1\n999,tea,-1\n"), "--where", "qty > 0")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "no baskets"),
        ("order,item\n", "no baskets"),
        (lines() + 'tea,"jam\n', "line 121: a quote"),
        (lines().encode() + b"caf\xe9\n", "line 121: not UTF-8"),
        (FILES["long"] + "5,tea\n", "2 cells, where the table has 3"),
        ("whole milk\norange juice\ntea\n" * 100 + "tea,whole milk\n", "line 301: earlier lines"),
    ],
    ids=["empty", "header", "quote", "encoding", "ragged", "delimiter"],
)
def test_bad_files(mltool, content, cause):
    assert cause in mltool("rules", write("bad.csv", content), code=3).err


def test_an_ordinary_table(mltool):
    rows = [[f"C{n}", n // 2, ["red", "blue"][n < 10], n % 2] for n in range(40)]
    write_rows("table.csv", [["customer_id", "age", "colour", "paid"], *rows, ["C99", "", "", 0]])
    outcome = mltool("rules", "table.csv", "--itemsets", "all", "--min-count", 1, "--max-length", 1, "-o", "-")
    ages = {f"age={low}..{low + 4}": 10 for low in (0, 5, 10, 15)}
    expected = {**ages, "colour=red": 30, "colour=blue": 10, "paid=0": 21, "paid=1": 20}
    assert {row[0]: int(row[2]) for row in rows_of(outcome.out)[1:]} == expected
    assert "customer_id (identifier)" in outcome.err


def test_an_item_in_every_basket_of_a_one_hot_table(mltool):
    write("table.csv", "bag,jam,tea,unsold\n1,1,0,0\n1,1,1,0\n1,0,0,0\n")
    found = itemsets_in(mltool("rules", "table.csv", "--itemsets", "all", "--min-count", 2, "-o", "-").out)
    assert found == brute_itemsets([["bag", "jam"], ["bag", "jam", "tea"], ["bag"]], 2)
