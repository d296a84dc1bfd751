"""One record, or a DataFrame of one row, against the same row in a table."""

import datetime
import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import mltool

pytestmark = pytest.mark.filterwarnings("ignore::mltool.MltoolWarning")


@pytest.fixture(scope="module")
def table():
    random = np.random.default_rng(0)
    size = 300
    frame = pd.DataFrame(
        {
            "customer_id": [f"C{index:06}" for index in range(size)],
            "age": random.integers(18, 80, size),
            "total spend": np.where(random.random(size) < 0.1, np.nan, random.gamma(2, 400, size).round(2)),
            "plan": random.choice(["basic", "plus", "1"], size),
            "member": random.random(size) < 0.5,
            "joined": pd.Timestamp("2020-01-01") + pd.to_timedelta(random.integers(900, size=size), "D"),
            "price": [f"${price:,}" for price in random.integers(500, 3000, size)],
            "years": random.uniform(0.5, 2, size),
        }
    )
    signal = frame.age / 20 + (frame.plan == "plus") + frame.member + frame.joined.dt.month / 6
    return frame.assign(cost=signal + frame["total spend"].fillna(0) / 500, churn=(signal > 4.5) * 1)


def trained(table, target="cost", algorithm="ridge", **options):
    unused = [name for name in ("cost", "churn") if name not in (target or "")]
    return mltool.train(table.drop(columns=unused), target, algorithm, threads=1, **options)


@pytest.fixture(scope="module")
def model(table):
    return trained(table, cv=3, na=["-999"])


@pytest.fixture
def record(table):
    return table.drop(columns=["cost", "churn"]).dropna().to_dict("records")[0]


def outcome(predict):
    """The prediction or the error, and the warnings, without the name of the row."""

    def unplaced(message):
        return str(message).replace("the table, row 1", "record 1")

    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            result = predict()
        except mltool.MltoolError as error:
            result = unplaced(error)
    return result, [unplaced(warning.message) for warning in caught]


@pytest.mark.parametrize(
    ("training", "options"),
    [
        ({"target": "churn", "algorithm": "boosting"}, {"probabilities": True, "explain": 2, "threshold": 0.3}),
        ({"cv": 3, "derive": {"ratio": "`total spend` / age"}}, {"interval": 0.8, "keep": ["AGE"], "name": "y"}),
        ({"algorithm": "glm", "exposure": "years"}, {}),
        ({"target": "cost,churn", "algorithm": "linear", "task": "regression"}, {"keep": "none"}),
        ({"target": None, "algorithm": "kmeans"}, {}),
    ],
)
def test_a_record_and_a_lone_row_give_what_the_table_does(table, training, options):
    model = trained(table, **training)
    expected = model.predict(table[:20], **options)
    found = pd.DataFrame([model.predict(record, **options) for record in table[:20].to_dict("records")])
    pd.testing.assert_frame_equal(found, expected, check_dtype=False, rtol=1e-12)
    lone = model.predict(table[7:8], **options)
    pd.testing.assert_frame_equal(lone, expected[7:8])
    assert lone.attrs == model.predict(table[7:8], output=None, **options).attrs  # Read as a table.


NUMBERS = [41, 41.5, "41", " 41.50 ", "1,041", "4,5", "1.041", "4e1", "41%", "41 kg", "<5", "abc", "", "NA", None, True]
NUMBERS += [np.nan, np.inf, 1e200, -999, "-999.0", np.int64(41), np.float32(41.1), Decimal("41.5"), [41], {"a": 1}]
MARCH_4 = datetime.datetime(2021, 3, 4, 5, 6)
TIMES = [MARCH_4, MARCH_4.date(), MARCH_4.replace(tzinfo=datetime.timezone(datetime.timedelta(hours=9)))]
VALUES = {
    "age": NUMBERS,
    "price": [1200, "$1,200", "1200", "€1,200", None],
    "plan": ["plus", " PLUS ", "gold", 1, 1.0, True, "", None, np.nan],
    "member": [True, 1, "true", "FALSE", 0, "maybe"],
    "joined": ["2021-03-04", "2021-03-04T05:06:00+09:00", "4 March 2021", "04/03/2021", "soon", None, *TIMES],
}


@pytest.mark.parametrize(("name", "value"), [(name, value) for name, values in VALUES.items() for value in values])
def test_any_value_gives_the_result_warnings_and_errors_of_a_table(model, record, name, value):
    record[name] = value
    row = pa.table({key: pa.array([cell], from_pandas=True) for key, cell in record.items()})
    expected = outcome(lambda: model.predict(row).iloc[0].to_dict())
    assert outcome(lambda: model.predict(record)) == expected
    assert outcome(lambda: model.predict(record)) == expected  # From the cache.


def test_keys_match_as_names_do_and_an_absent_one_is_a_missing_value(model, record):
    expected = model.predict(record)["prediction"]
    shouted = {key.upper().replace(" ", "_"): value for key, value in reversed(record.items())}
    assert model.predict(shouted | {"trace": {"id": [1]}, 7: 7}) == {
        "CUSTOMER_ID": record["customer_id"],
        "prediction": expected,
    }
    without_age = {key: value for key, value in record.items() if key != "age"}
    with pytest.warns(mltool.MltoolWarning, match="missing values where training had none") as caught:
        assert model.predict(without_age) == model.predict(record | {"age": None})
    assert caught[0].filename == __file__
    with pytest.raises(mltool.MltoolError, match="stopped by strict="):
        model.predict(without_age, strict=True)
    with pytest.raises(mltool.MltoolError, match=r"no column 'age'\. Did you mean 'agee'"):
        model.predict(without_age | {"agee": 40})
    with pytest.raises(mltool.MltoolError, match="the record has no columns 'age'"):
        model.predict({"body": record})
    with pytest.raises(mltool.MltoolError, match="the DataFrame has no column 'age'"):
        model.predict(pd.DataFrame([without_age]))


@pytest.mark.parametrize("options", [{"where": "age > 1"}, {"output": "out.csv"}, {"stream": True}])
def test_options_of_a_whole_table_are_refused(model, record, options):
    with pytest.raises(mltool.MltoolError, match=f"^{next(iter(options))}= "):
        model.predict(record, **options)


def test_threads_share_a_model_which_can_still_be_saved(table, model, monkeypatch, tmp_path):
    monkeypatch.setattr("mltool.columns.records.MAX_CACHED_VALUES", 2)
    records = table[:100].to_dict("records")
    expected = list(map(model.predict, records))
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(pickle.loads(pickle.dumps(model)).predict, records)) == expected
    model.save(tmp_path / "model.json")
    assert mltool.predict(tmp_path / "model.json", records[0]) == expected[0]


def test_a_blank_key_is_passed_over(model, record):
    """`csv.DictReader` gives one for the index that pandas writes."""
    assert model.predict({"": "0", " ": "1", **record}) == model.predict(record)
