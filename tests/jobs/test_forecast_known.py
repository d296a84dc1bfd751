"""What `known`, `future` and `holidays` hand to a forecaster, and what the report says of them."""

from datetime import date, timedelta

import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace

import mltool as api
from mltool.algorithms.forecasting.naive import Naive
from mltool.core.errors import DataError
from tests.helpers import write

PLAIN = ["forecast", "data.csv", "-t", "y", "--time", "day", "--horizon", 2, "-a", "naive"]
KNOWN = [*PLAIN, "--series", "shop", "--known", "price,promo"]
PAST = """shop,day,y,price,promo
a,30/01/2024,1,10,no
a,31/01/2024,2,,yes
b,30/01/2024,3,20,no
b,31/01/2024,4,21,no
"""
FUTURE = "b,02/02/2024,,23,no\na,01/02/2024,,12,YES\na,02/02/2024,,13,no\nb,01/02/2024,,22,yes\n"
EXPECTED = [[[10, np.nan, 12, 13], [0, 1, 1, 0]], [[20, 21, 22, 23], [0, 0, 1, 0]]]


@pytest.fixture
def calls(monkeypatch):
    """Make `naive` take known columns, each of which contributes its own value, and record what it is given."""
    recorded, forecast = [], Naive.forecast

    def recording(self, series, request, run):
        recorded.append((series, request))
        found = forecast(self, series, request, run)
        if not request.known:
            return found
        pairs = zip(found, series, strict=True)
        return [replace(one, contributions=given.known[:, len(given.values) :]) for one, given in pairs]

    monkeypatch.setattr(Naive, "uses_known", True)
    monkeypatch.setattr(Naive, "forecast", recording)
    return recorded


def last_known(calls):
    return [one.known for one in calls[-1][0]]


def dates(days):
    return [str(date(1970, 1, 1) + timedelta(int(day))) for day in days]


def test_future_values_are_the_rows_with_no_target(mltool, calls):
    write("data.csv", PAST + FUTURE + "a,03/02/2024,,99,no\n")
    report = mltool(*KNOWN, "--json").json
    series, request = calls[-1]
    np.testing.assert_array_equal(last_known(calls), EXPECTED)
    assert request.known == (("price", False), ("promo", True))
    assert [one.keys for one in series] == [(0,), (1,)]
    assert dates(series[0].days) == ["2024-01-30", "2024-01-31", "2024-02-01", "2024-02-02"]
    assert report["contributions"][0] == {"name": "price", "mean": 17.5, "mean_absolute": 17.5, "share": 17.5 / 3}


def test_a_column_that_is_not_named_is_not_used(mltool, calls):
    write("data.csv", PAST + FUTURE)
    mltool(*PLAIN, "--series", "shop")
    assert last_known(calls) == [None, None]


def test_a_future_file_is_read_as_the_history_is_and_not_filtered(mltool, calls):
    write("data.csv", PAST)
    write("next.csv", "Shop;day;y;price;promo\n" + FUTURE.replace(",", ";") + "c;01/02/2024;;5;no\n")
    mltool(*KNOWN, "--future", "next.csv", "--where", "y > 0")
    np.testing.assert_array_equal(last_known(calls), EXPECTED)


def test_a_future_file_without_a_key_holds_for_every_series(mltool, calls):
    write("data.csv", PAST)
    write("next.csv", "day,price,promo\n2024-02-01,7,yes\n2024-02-02,8,flyer\n")
    done = mltool(*KNOWN, "--future", "next.csv")
    assert [one[:, 2:].tolist() for one in last_known(calls)] == [[[7, 8], [1, 2]]] * 2
    assert "no column 'shop'" in done.out and "'flyer'" in done.err


def test_a_weekend_in_the_future_file_is_not_taken_for_monday(mltool, calls):
    days = pd.bdate_range("2024-01-01", "2024-01-26")
    pd.DataFrame({"day": days, "y": 1, "x": 0}).to_csv("data.csv", index=False)
    pd.DataFrame({"day": pd.date_range("2024-01-27", periods=5), "x": range(5)}).to_parquet("next.parquet")
    mltool(*PLAIN, "--known", "x", "--future", "next.parquet")
    assert last_known(calls)[0][0, -2:].tolist() == [2, 3]


def test_hours_keep_their_local_clock_through_daylight_saving(mltool, calls):
    hours = pd.date_range("2024-03-30 20:00", periods=8, freq="h", tz="Europe/Berlin")
    table = pd.DataFrame({"day": hours, "y": 1.0, "x": range(8)})
    api.forecast(table[:6], "y", "naive", time="day", horizon=2, known="x", future=table[6:])
    assert np.rint(calls[-1][0][0].days % 1 * 24).tolist() == hours.hour.tolist()
    assert last_known(calls)[0].tolist() == [list(range(8))]
    unzoned = table[6:].assign(day=hours[6:].tz_localize(None))
    with pytest.raises(DataError, match="as those of the history"):
        api.forecast(table[:6], "y", "naive", time="day", horizon=2, known="x", future=unzoned)


def test_a_day_with_no_sales_does_not_show_in_the_known_columns(mltool, calls):
    rows = ["01 09:00,1,4,x", "01 10:00,1,7,z", "01 11:00,1,1,z", "03 11:00,1,9,x", "04 00:00,,2,x", "05 00:00,,3,z"]
    write("data.csv", "day,y,price,kind\n" + "".join(f"2024-01-{row}\n" for row in rows))
    mltool(*PLAIN, "--every", "day", "--known", "price,kind")
    assert last_known(calls)[0].tolist() == [[4, 4, 9, 2, 3], [1, 1, 0, 0, 1]]


def test_a_total_has_the_mean_number_and_only_a_shared_category(mltool, calls):
    write("data.csv", PAST + FUTURE)
    mltool(*KNOWN, "--totals")
    np.testing.assert_array_equal(last_known(calls)[2], [[15, 21, 17, 18], [0, np.nan, 1, 0]])


def test_a_backtest_takes_them_as_known_and_says_so(mltool, calls):
    write("data.csv", "day,y,x\n" + "".join(f"{day},{day if day < 10 else ''},{day}\n" for day in range(12)))
    assert "took 'x' as known" in mltool(*PLAIN, "--known", "x", "--backtest", 1).out
    [cut] = calls[0][0]
    assert (len(cut.values), cut.known.tolist()) == (8, [list(range(10))])


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (FUTURE.replace("22", ""), "'price' has no value for the time 01/02/2024 of 'b'"),
        (FUTURE.replace("a,02/02/2024,,13,no\n", ""), "'price' has no value for the time 02/02/2024 of 'a'"),
        (FUTURE.replace("YES", ""), "'promo' has no value for the time 01/02/2024 of 'a'"),
        (FUTURE + "b,02/02/2024,,24,no\n", "'price' has different values for the time 02/02/2024 of 'b'"),
    ],
)
def test_a_missing_or_doubled_future_value_is_named(mltool, calls, rows, message):
    write("data.csv", PAST + rows)
    assert message in mltool(*KNOWN, code=3).err
    write("data.csv", PAST)
    write("next.csv", "shop,day,y,price,promo\n" + rows)
    assert message in mltool(*KNOWN, "--future", "next.csv", code=3).err


def test_the_holidays_of_a_region(mltool, calls):
    write("data.csv", "day,y\n2024-04-27,1\n2024-04-28,2\n")
    assert mltool(*PLAIN, "--holidays", "de-by", "--json").json["holidays"] == "DE-BY"
    days, names = calls[-1][1].holidays
    assert dates(days) == ["2024-03-29", "2024-04-01", "2024-05-01", "2024-05-09", "2024-05-20", "2024-05-30"]
    assert (names[0], names[-1]) == ("Good Friday", "Corpus Christi")


@pytest.mark.parametrize("header", ["event,when\n", ""])
def test_holidays_from_a_table(mltool, calls, header):
    write("data.csv", "day,y\n2024-04-27,1\n2024-04-28,2\n")
    write("fairs.csv", header + "Fair,27 April 2024\nfair,30 April 2024\n")
    mltool(*PLAIN, "--holidays", "fairs.csv")
    days, names = calls[-1][1].holidays
    assert (dates(days), names) == (["2024-04-27", "2024-04-30"], ["Fair", "Fair"])
    with pytest.warns(api.MltoolWarning, match="falls in the history"):
        api.forecast("data.csv", "y", "naive", time="day", horizon=1, holidays=pd.DataFrame({"on": ["2020-01-01"]}))


@pytest.mark.parametrize(
    ("options", "code", "message"),
    [
        (["--known", "y"], 2, "different columns"),
        (["--known", "prise"], 3, "Did you mean 'price'"),
        (["--future", "data.csv"], 2, "needs --known"),
        (["--known", "price", "-a", "theta"], 2, "theta cannot use --known"),
        (["--holidays", "Narnia"], 2, "such as US"),
        (["--holidays", "DE-XX"], 2, "no region 'XX'"),
        (["--holidays", "absent.csv"], 3, "absent.csv"),
        (["--holidays", "US"], 3, "needs dates"),
    ],
)
def test_mistakes(mltool, calls, options, code, message):
    write("data.csv", "day,y,price\n1,1,1\n2,2,2\n")
    assert message in mltool(*PLAIN, *options, code=code).err


def test_future_values_unlike_the_history_are_noted(mltool, calls):
    write("data.csv", PAST + FUTURE)
    assert "unlike" not in mltool(*KNOWN).out
    write("data.csv", PAST + FUTURE.replace("13,no", "1300,no").replace("22,yes", "22,radio"))
    price, promo = (line for line in mltool(*KNOWN).out.splitlines() if "unlike" in line)
    assert "'price' has 1 future value" in price and "02/02/2024 of 'a'" in price
    assert "'promo' has 1 future value" in promo and "01/02/2024 of 'b'" in promo
