"""Future times, against pandas' calendars."""

import numpy as np
import pandas as pd
import pytest

from tests.helpers import write_rows

AHEAD = 14


def times(step, count=60, **more):
    return pd.date_range(end="2024-04-05 16:00" if "h" in step else "2024-01-10", periods=count, freq=step, **more)


def forecast(mltool, texts, *options, code=0):
    write_rows("data.csv", [["t", "y"], *([text, row % 5] for row, text in enumerate(texts))])
    arguments = ["data.csv", "-t", "y", "--time", "t", "--horizon", AHEAD, "-a", "naive", "--json"]
    return mltool("forecast", *arguments, *options, code=code)


def assert_continues(mltool, texts):
    report = forecast(mltool, texts[:-AHEAD][::-1]).json
    assert [row["t"] for row in report["forecasts"]] == list(texts[-AHEAD:])
    return report


@pytest.mark.parametrize(
    ("step", "name", "periods"),
    [
        ("ME", "1 month", [12]),
        ("BME", "1 month", [12]),
        ("WOM-3FRI", "1 month", [12]),
        ("QE", "1 quarter", [4]),
        ("YS", "1 year", []),
        ("W-MON", "1 week", [52]),
        ("4W", "4 weeks", [13]),
        ("B", "1 working day", [5]),
        ("D", "1 day", [7]),
        ("h", "1 hour", [24]),
        ("bh", "1 hour within opening hours", [8, 40]),
    ],
)
def test_calendars(mltool, step, name, periods):
    report = assert_continues(mltool, times(step, 110).astype(str))
    assert (report["step"], report["periods"]) == (name, periods)


@pytest.mark.parametrize(
    ("step", "form"),
    [
        *(("D", form) for form in ("%d/%m/%Y", "%-m/%-d/%y", "%b %-d, %Y", "%A, %d %B %Y", "%Y%m%d", "%d%b%Y")),
        *(("MS", form) for form in ("%Y-%m", "%b-%y", "%B %Y", "%Y%m", "%YM%m", "%-y-%m")),
        *(("h", form) for form in ("%Y-%m-%dT%H:%M:%SZ", "%b %d %Y %-I:%M %p")),
        *(("W-MON", form) for form in ("%G-W%V", "%G%V")),
    ],
)
def test_spellings(mltool, step, form):
    assert_continues(mltool, [f"{time:{form}}" for time in times(step)])


@pytest.mark.parametrize("form", ["%d %b %Y %H:%M", "%Y-%m-%d %H:%M:%S", "%d-%b-%y %H:%M"])
@pytest.mark.parametrize("day", ["2001-01-01", "2012-12-12"])
def test_a_single_day_whose_numbers_are_all_alike(mltool, form, day):
    assert_continues(mltool, [f"{time:{form}}" for time in pd.date_range(day, periods=20 + AHEAD, freq="h")])


def test_an_hour_that_looks_like_the_year(mltool):
    assert_continues(mltool, pd.date_range("2020-12-01 20:00", periods=40).astype(str))


def test_midnight_written_as_a_bare_date(mltool):
    texts = [text.removesuffix(" 00:00:00") for text in times("h", 41).astype(str)[:25]]
    assert (texts[-1], forecast(mltool, texts).json["forecasts"][0]["t"]) == ("2024-04-05", "2024-04-05 01:00:00")


def test_quarters_and_numbers(mltool):
    assert_continues(mltool, [f"Q{number % 4 + 1} {2010 + number // 4}" for number in range(30)])
    assert_continues(mltool, [str(number) for number in range(-50, 100, 5)])


def test_offsets_that_change_leave_no_hole(mltool):
    assert_continues(mltool, times("h", 400, tz="Europe/Berlin").astype(str))
    assert_continues(mltool, times("D", 200, tz="Europe/Berlin").astype(str))


@pytest.mark.parametrize("step", ["h", "D"])
def test_a_zone_is_followed_through_a_change_of_the_clocks(mltool, step):
    every = pd.date_range(end="2024-03-31 09:00", periods=50, freq=step, tz="Europe/Berlin")
    pd.DataFrame({"t": every[:-AHEAD], "y": np.arange(50 - AHEAD)}).to_parquet("in.parquet")
    mltool("forecast", "in.parquet", "-t", "y", "--time", "t", "--horizon", AHEAD, "-o", "out.parquet")
    assert pd.DatetimeIndex(pd.read_parquet("out.parquet").t).equals(every[-AHEAD:])


def test_irregular_times_are_named(mltool):
    hours, days = list(times("h").astype(str)), list(times("B").astype(str))
    assert "2024-04-05 10:17:00 falls between" in forecast(mltool, [*hours, "2024-04-05 10:17:00"], code=3).err
    assert f"{days[30]}, before this row, has no value" in forecast(mltool, days[:30] + days[31:], code=3).err
    assert f"line 62: the time {days[7]} is repeated" in forecast(mltool, [*days, days[7]], code=3).err
    assert "past the limit" in forecast(mltool, [1, 2, 3, 10**12], "--fill", "zero", code=3).err


def test_a_week_that_its_year_lacks_is_refused(mltool):
    assert "2022 has no week 53" in forecast(mltool, range(202201, 202254), code=3).err
    assert forecast(mltool, [str(week) for week in range(202001, 202054)]).json["forecasts"][0]["t"] == "202101"


@pytest.mark.parametrize("form", ["{}/{:02}", "FY{}-{:02}"])
@pytest.mark.parametrize("first", [1990, 2000])
def test_fiscal_years_are_not_months(mltool, form, first):
    assert_continues(mltool, [form.format(year, (year + 1) % 100) for year in range(first, first + 10 + AHEAD)])


def test_years_with_a_month_or_quarter_as_one_number(mltool):
    assert_continues(mltool, [f"{time:%Y.%m}" for time in times("MS")])
    quarters = [f"{year}{quarter}" for year in range(2018, 2022) for quarter in range(1, 5)]
    error = forecast(mltool, quarters, code=3).err
    assert "2020Q1" in error and "--fill" not in error
    assert_continues(mltool, [str(number) for number in range(20201, 20261, 2)])


def test_a_date_and_an_hour_in_two_columns(mltool):
    rows = [
        [f"{time:%d/%m/%Y}", time.hour, time.hour % 5] for time in pd.date_range("2024-01-20", periods=47, freq="h")
    ]
    write_rows("data.csv", [["day", "hour", "y"], *rows])
    arguments = ["forecast", "data.csv", "-t", "y", "--horizon", 2, "-a", "naive", "--json", "--time"]
    ahead = mltool(*arguments, "day,hour").json["forecasts"]
    assert [row["day"] for row in ahead] == ["21/01/2024 23:00", "22/01/2024 00:00"]
    assert "is not a time of day" in mltool(*arguments, "hour,day", code=3).err
