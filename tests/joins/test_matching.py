"""Keys and times as real files have them."""

from datetime import date

import pandas as pd
import pytest

import mltool
from mltool.core.errors import DataError

pytestmark = pytest.mark.filterwarnings("error::mltool.MltoolWarning", "ignore:leading zeros")


def counts(keys, event_keys):
    events = {"data": pd.DataFrame({"id": event_keys}), "key": "id"}
    return mltool.clean(pd.DataFrame({"id": keys}), join={"e": events})["e.count"].tolist()


@pytest.mark.parametrize(
    ("keys", "event_keys", "expected"),
    [
        ([17850, 3], [17850.0, None, 17850.0], [2, 0]),
        ([17850.0, None], ["17850", " 17850.0", "nan", None], [2, 0]),
        (["007", "7"], [7, 7], [0, 2]),
        ([7, 8], ["007", "8"], [0, 1]),
        ([10**15, 2**60 + 1], [str(2**60 + 1), str(2**60), "1000000000000000"], [1, 1]),
        ([10**15], [1e15], [1]),
        (["ab-1", "Émile"], ["AB-1", "Ab-1 ", "ÉMILE"], [2, 1]),
        (["aZ3k", "b7Qx"], ["aZ3k", "az3K", "b7Qx"], [1, 1]),
        (["a", "A"], ["a", "A", "A"], [1, 2]),
        (["NA", "FR"], ["NA", "NA", "FR"], [2, 1]),
        (["NA", "C1"], ["NA", "NA", "C1"], [0, 1]),
        ([date(2024, 1, 5)], pd.to_datetime(["2024-01-05", "2024-01-06"]), [1]),
        (pd.Categorical(["x", "y"]), ["y", "y"], [0, 2]),
    ],
)
def test_keys_match_as_people_mean_them(keys, event_keys, expected):
    assert counts(keys, event_keys) == expected


def test_keys_that_a_float_has_rounded_are_refused():
    with pytest.raises(DataError, match="lost its last digits"):
        counts([2**60 + 1], [float(2**60)])


def seen(times, cutoffs):
    """How many of one customer's events each cutoff sees."""
    events = {"data": pd.DataFrame({"id": 1, "at": times}), "key": "id", "time": "at"}
    table = mltool.clean(pd.DataFrame({"id": 1, "cutoff": cutoffs}), join={"e": events}, as_of="cutoff")
    return table["e.count"].tolist()


NOON = ["2024-03-05 00:00", "2024-03-05 12:00", "2024-03-06 00:00"]
TOKYO = pd.to_datetime(["2024-03-05 08:00", "2024-03-05 22:00"]).tz_localize("Asia/Tokyo")


@pytest.mark.parametrize(
    ("times", "cutoffs", "expected"),
    [
        (["2024-03-04", "2024-03-05"], NOON, [1, 1, 2]),
        ([date(2024, 3, 4), date(2024, 3, 5)], NOON, [1, 1, 2]),
        (pd.to_datetime(["2024-03-04", "2024-03-05"]), NOON, [1, 1, 2]),
        ([20240304, 20240305], NOON, [1, 1, 2]),
        (["2024-03-05", "2024-03-05 09:00", "2024-03-05 12:00"], NOON, [0, 1, 3]),
        (pd.date_range("2024-03-05", periods=24, freq="h"), NOON, [0, 12, 24]),
        (["13/03/2024 10:00", "05/03/2024 11:59"], NOON, [0, 1, 1]),
        ([1709639999, 1709640000], NOON, [0, 1, 2]),
        (TOKYO, NOON, [0, 1, 2]),
        (TOKYO, [f"{time}Z" for time in NOON], [1, 1, 2]),
        (["2024-03-05T10:30:00Z", "2024-03-05T11:30:00Z"], ["2024-03-05T12:00:00+01:00"], [1]),
    ],
)
def test_only_events_strictly_before_the_cutoff_count(times, cutoffs, expected):
    assert seen(times, cutoffs) == expected


def test_an_event_with_no_time_is_left_out():
    with pytest.warns(mltool.MltoolWarning, match="left out 1 event with no usable 'e.at'"):
        assert seen(["2024-03-04", None], ["2024-03-05"]) == [1]


def test_a_row_with_no_cutoff_is_a_stop():
    with pytest.raises(DataError, match="row 2: the as_of= column 'cutoff' has no usable date"):
        seen(["2024-03-04"], ["2024-03-05", None])


def test_times_must_be_dates():
    with pytest.raises(DataError, match=r"'e\.at' is not a date"):
        seen([1, 2, 3], NOON)
