import gzip
from collections import Counter
from pathlib import Path

import pandas as pd
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

from tests.helpers import customers, read_rows, write, write_rows


@pytest.fixture
def split(mltool):
    def run(rows, *options):
        parts = mltool("split", write_rows("all.csv", rows), "--json", *options).json["parts"]
        return {name: read_rows(part["path"])[1:] for name, part in parts.items()}

    return run


def sizes(parts):
    return {name: len(rows) for name, rows in parts.items()}


def test_proportions(split):
    assert sizes(split(customers())) == {"train": 140, "validation": 20, "test": 40}
    assert sizes(split(customers(), "--ratios", "0.75,0.25", "-o", "two")) == {"train": 150, "test": 50}
    assert sizes(split(customers(), "--folds", 4, "-o", "a/b")) == {f"fold{n}": 50 for n in (1, 2, 3, 4)}
    assert split(customers()) == split(customers()) != split(customers(), "--seed", 1)


def test_stratified(split):
    whole = Counter(row[3] for row in customers()[1:])
    for part in split(customers(), "--stratify", "city").values():
        assert all(
            abs(count - whole[city] * len(part) / 200) <= 1 for city, count in Counter(row[3] for row in part).items()
        )
    incomes = sorted(float(row[2]) for row in customers()[1:])
    assert sum(float(row[2]) < incomes[100] for row in split(customers(), "--stratify", "income")["test"]) == 20


def test_a_group_stays_together_however_it_is_spelled(split):
    rows = [["who", "x"], *([[f"p{n % 30}", f" P{n % 30}"][n % 7 == 0], n] for n in range(300))]
    people = [{row[0].strip().lower() for row in part} for part in split(rows, "--group", "who").values()]
    assert list(map(len, people)) == [21, 3, 6]


def test_later_rows_go_to_later_parts(split):
    rows = [
        ["when", "iso"],
        *([f"{day}/{month}/2024", f"{month:02}-{day:02}"] for day in range(1, 26) for month in range(1, 13)),
    ]
    train, validation, test = ([row[1] for row in part] for part in split(rows, "--time", "when").values())
    assert max(train) < min(validation) <= max(validation) < min(test)


def test_a_key_keeps_its_part_as_the_file_grows(split):
    header, *rows = customers(1000)
    before, after = (
        split([header, *rows[:400]], "--key", "customer_id"),
        split([header, *reversed(rows)], "--key", "customer_id"),
    )
    assert all(row in after[name] for name, part in before.items() for row in part)
    assert list(sizes(after).values()) == pytest.approx([700, 100, 200], abs=40)


def test_parts_have_the_inputs_format_and_its_very_lines(mltool):
    lines = [f'{n:03}; "Zoë {n}" ;1,50\r\n'.encode("cp1252") for n in range(20)]
    write("all.csv.gz", gzip.compress(b"Title\r\nid;name;price\r\n" + b"".join(lines)))
    mltool("split", "all.csv.gz", "--encoding", "cp1252")
    parts = [gzip.decompress(path.read_bytes()).splitlines(keepends=True) for path in Path("splits").glob("*.csv.gz")]
    assert [part[0] for part in parts] == [b"id;name;price\r\n"] * 3
    assert sorted(line for part in parts for line in part[1:]) == lines


def test_parquet_stays_parquet(mltool):
    table = pyarrow.csv.read_csv(write_rows("all.csv", customers()))
    pq.write_table(table, "all.parquet")
    mltool("split", "all.parquet", "--stratify", "churn")
    assert pq.read_table("splits").sort_by("customer_id") == table


def test_pandas_reads_the_parts_as_it_wrote_the_whole(mltool):
    frame = pd.DataFrame(
        {"n": pd.array([2**60 + 1, None] * 10, "Int64")}, pd.Index(list("abcdefghijklmnopqrst"), name="k")
    )
    frame.to_parquet("all.parquet")
    mltool("split", "all.parquet")
    part = pd.read_parquet("splits/test.parquet")
    pd.testing.assert_frame_equal(part, frame.loc[part.index])


def test_the_cell_that_is_no_time_is_the_one_named(mltool):
    error = mltool("split", write("a.csv", "n,t\nx,3\ny,oops\nz,2\n"), "--time", "t", code=3).err
    assert "line 3: column 't' has text such as 'oops'" in error


def test_a_stale_part_is_named(mltool, split):
    split(customers())
    assert "splits/validation.csv" in mltool("split", "all.csv", "--ratios", "80,20").err


def test_a_failed_split_leaves_the_old_parts(mltool, split):
    split(customers())
    Path("splits/test.csv").unlink()
    Path("splits/test.csv").symlink_to("/dev/full")
    before = Path("splits/train.csv").read_bytes()
    assert "No space left" in mltool("split", "all.csv", "--seed", 1, code=1).err
    assert Path("splits/train.csv").read_bytes() == before
    assert len(list(Path("splits").iterdir())) == 3


@pytest.mark.parametrize(
    ("options", "code", "message"),
    [
        (["--ratios", "70"], 2, "two or three shares"),
        (["--ratios", "a,b"], 2, "takes numbers"),
        (["--time", "joined", "--stratify", "churn"], 2, "cannot decide"),
        (["--time", "city"], 3, "needs numbers or dates"),
        (["--group", "churn"], 3, "empty"),
        (["--stratify", "chum"], 3, "Did you mean 'churn'?"),
    ],
)
def test_mistakes(mltool, options, code, message):
    assert message in mltool("split", write_rows("all.csv", customers()), *options, code=code).err
    assert not Path("splits").exists()
