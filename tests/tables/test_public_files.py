"""Published files, read with no more options than their error messages name. Needs `--data`."""

import json

import pyarrow.parquet as pq
import pytest

from tests.helpers import read_rows, rows_of, write_rows

NO_HEADER = ["--no-header"]
FILES = {
    "tabular/titanic.csv": ("Survived", 891, 12, []),
    "tabular/adult.data": ("c15", 32_561, 15, NO_HEADER),
    "tabular/adult.test": ("c15", 16_281, 15, NO_HEADER),
    "tabular/Telco-Customer-Churn.csv": ("Churn", 7043, 21, []),
    "tabular/bank-additional-full.csv": ("y", 41_188, 21, []),
    "tabular/winequality-white.csv": ("quality", 4898, 12, []),
    "tabular/california-housing.csv": ("median_house_value", 20_640, 10, []),
    "tabular/house-prices-train.csv": ("SalePrice", 1460, 81, []),
    "tabular/german.csv": ("c21", 1000, 21, NO_HEADER),
    "tabular/bike-hour.csv": ("cnt", 17_379, 17, []),
    "tabular/abalone.csv": ("c9", 4177, 9, NO_HEADER),
    "tabular/agaricus-lepiota.data": ("c1", 8124, 23, NO_HEADER),
    "tabular/phoneme.csv": ("c6", 5404, 6, NO_HEADER),
    "tabular/pima-indians-diabetes.csv": ("c9", 768, 9, NO_HEADER),
    "tabular/auto-mpg.data": ("c1", 398, 9, NO_HEADER),
    "tabular/concrete.csv": ("strength", 1030, 9, []),
    "tabular/letter-recognition.data": ("c1", 20_000, 17, NO_HEADER),
    "text/SMSSpamCollection": ("c1", 5574, 2, ["--no-header", "--no-quotes"]),
    "text/spam.csv": ("v1", 5572, 5, ["--encoding", "cp1252", "--type", "c3=text"]),
}


@pytest.mark.parametrize("name", FILES)
def test_shape(mltool, public_data, name):
    target, rows, columns, options = FILES[name]
    command = ["train", public_data / name, "-t", target, "-a", "baseline", "--json"]
    if options:
        assert options[0] in mltool(*command, code=3).err
    report = mltool(*command, *options).json
    assert (report["rows"], len(report["features"]) + len(report["ignored"]) + 1) == (rows, columns)
    leaks = {"tabular/bike-hour.csv": [["casual", "registered"]], "tabular/agaricus-lepiota.data": [["c6"]]}.get(
        name, []
    )
    assert ([leak["columns"] for leak in report["leaks"]], len(report["warnings"])) == (leaks, len(leaks))


def test_adults_two_files_work_together(mltool, public_data):
    train, test = public_data / "tabular/adult.data", public_data / "tabular/adult.test"
    mltool("train", train, "--no-header", "-t", "c15", "-a", "boosting", "-o", "m.json")
    assert "--relabel '<=50K.=<=50K' --relabel '>50K.=>50K'" in mltool("evaluate", "m.json", test, code=3).err
    report = mltool("evaluate", "m.json", test, "--relabel", "<=50K.=<=50K", "--relabel", ">50K.=>50K", "--json").json
    assert (report["rows"], report["warnings"]) == (16_281, [])
    assert report["metrics"]["error_rate"] < 0.1405  # The best result published with the data.


def test_sms_spam(mltool, public_data):
    command = ["train", public_data / "text/SMSSpamCollection", "--no-header", "--no-quotes", "-t", "c1"]
    assert mltool(*command, "--cv", 5, "--json").json["metrics"]["accuracy"] >= 0.98


def test_csv_spectrum_passes_through_predict(mltool, public_data):
    files = sorted((public_data / "formats/csv-spectrum").rglob("*.csv"))
    assert len(files) == 11
    for path in files:
        expected = json.loads(next(path.parent.parent.rglob(f"{path.stem}.json")).read_text())
        names = list(expected[0])
        write_rows("train.csv", [[names[0], "target"], *([f"v{n % 2}", n % 2] for n in range(8))])
        mltool("train", "train.csv", "-t", "target", "-a", "logistic", "-o", "m.json")
        header, *rows = rows_of(mltool("predict", "m.json", path, "--keep", "all").out)
        assert [dict(zip(header[:-1], row, strict=False)) for row in rows] == expected


def test_parquet_files(mltool, public_data):
    files = sorted((public_data / "formats/parquet").glob("*.parquet"))
    assert len(files) == 19
    for path in files:
        if mltool("clean", path, "-o", "out.parquet", code=None).code:
            assert "--type date_string_col=date:mdy" in mltool("clean", path, code=3).err
            mltool("clean", path, "-o", "out.parquet", "--type", "date_string_col=date:mdy")
        assert pq.read_table("out.parquet").shape == pq.read_table(path).shape
    mltool("clean", public_data / "formats/parquet/fixed_length_decimal.parquet", "-o", "out.csv")
    assert read_rows("out.csv")[1:] == [[str(n)] for n in range(1, 25)]
