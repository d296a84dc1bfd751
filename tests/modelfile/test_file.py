"""A damaged model is refused; an edited one too, even if its checksum is mended."""

import json
import zlib
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mltool.modelfile.file import checksum
from tests.helpers import as_a_json_tool_would, customers, write, write_rows


@pytest.fixture
def saved(mltool):
    write_rows("train.csv", customers(60))
    mltool(
        "train", "train.csv", "-t", "spend", "-a", "boosting", "-s", "trees=3", "-s", "min_leaf=3", "-o", "model.json"
    )
    return Path("model.json").read_bytes()


def predict(mltool, content, code=None):
    return mltool("predict", write("other.json", content), "train.csv", code=code)


def forged(model):
    del model["checksum"]
    return json.dumps({**model, "checksum": checksum(model)})


@pytest.mark.parametrize("size", [1e7, 1e9, 1e17, 1e20, 1e30])
def test_large_numbers_survive_a_json_tool(mltool, size):
    write_rows(
        "train.csv", [["x", "y"], *([size * (row % 17) / 7, size * (row % 17 + row % 3) / 3] for row in range(60))]
    )
    mltool("train", "train.csv", "-t", "y", "-a", "linear", "--cv", 3, "--seed", 2**62 - 1, "-o", "model.json")
    saved = Path("model.json").read_text()
    assert predict(mltool, as_a_json_tool_would(saved), 0).out == predict(mltool, saved, 0).out


def test_it_is_plain_json_that_survives_reformatting(mltool, saved):
    model = json.loads(saved, parse_constant=pytest.fail)
    assert (model["format_version"], model["algorithm"], model["settings"]["trees"]) == (2, "boosting", 3)
    assert isinstance(model["parameters"]["trees"]["thresholds"][0], float)
    reformatted = json.dumps(model, indent=2, sort_keys=True).replace(".0,", ",")
    assert predict(mltool, reformatted, 0).out == predict(mltool, saved, 0).out


@pytest.mark.parametrize(
    ("content", "cause"),
    [(b"", "not an mltool model"), (b"a,b\n1,2\n", "model comes first"), (b'{"a": 1}', "not an mltool model"),
     (b'{"format_version": 99}', "format version 99"), (b'{"a":' * 100_000, "damaged")],
    ids=["empty", "csv", "other json", "newer", "deep"],
)  # fmt: skip
def test_other_files(mltool, saved, content, cause):
    assert cause in predict(mltool, content, 3).err


@given(st.data())
def test_damage_gives_exit_3_or_the_right_answer(mltool, saved, data):
    start = data.draw(st.integers(0, len(saved)))
    stop = start + data.draw(st.sampled_from([0, 1, 5, len(saved)]))
    done = predict(
        mltool, saved[:start] + data.draw(st.sampled_from([b"", b"7", b"-", b",", b'"', b"]"])) + saved[stop:]
    )
    assert done.code == 3 or done.out == predict(mltool, saved, 0).out


@pytest.mark.parametrize(
    ("array", "value"),
    [("lefts", 10**6), ("lefts", -1), ("lefts", 2), ("features", 99), ("features", -1), ("set_indices", 99),
     ("roots", 10**6), ("outputs", 1), ("outputs", 2**31 - 1), ("weights", 0), ("lefts", 2**40), ("values", "x")],
)  # fmt: skip
def test_no_bad_index_reaches_a_kernel(mltool, saved, array, value):
    model = json.loads(saved)
    model["parameters"]["trees"][array][0] = value
    assert "is damaged" in predict(mltool, forged(model), 3).err


def test_weights_must_match_the_columns(mltool, churn_model):
    model = json.loads(Path(churn_model).read_text())
    model["parameters"]["weights"][0].pop()
    assert "is damaged" in predict(mltool, forged(model), 3).err


def test_a_checksum_is_that_of_the_whole_sorted_text():
    content = {"z": [{"é": 'a"\né' * 50_000, "b": 2}, 1.5], "e": {}, "many": {str(key): [] for key in range(99)}}
    whole = json.dumps(content, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    assert checksum(content) == f"{zlib.crc32(whole.encode()):08x}"
