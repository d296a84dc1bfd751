import base64
import sys
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import pytest

from mltool.render.text import figure
from tests.helpers import customers, write_rows

HOSTILE = "<script>$x^$</script>\x1b"


class Parsed(HTMLParser):
    """A page's text, and the text in each plot. It fails on anything that could run or load."""

    def __init__(self, path):
        super().__init__()
        self.texts, self.plots = [], {}
        self.feed(Path(path).read_text("utf-8"))

    def handle_data(self, data):
        self.texts.append(data)

    def handle_starttag(self, tag, attributes):
        attributes = dict(attributes)
        assert tag not in ("script", "link", "iframe", "a") and (tag == "img" or "src" not in attributes)
        if tag == "img":
            image = ElementTree.fromstring(
                base64.b64decode(attributes["src"].removeprefix("data:image/svg+xml;base64,"))
            )
            assert not any(element.tag.endswith("script") for element in image.iter())
            self.plots[attributes["alt"]] = "".join(image.itertext())


@pytest.fixture
def hostile(mltool):
    for name, seed in (("train.csv", 0), ("test.csv", 1)):
        header, *rows = customers(120, seed)
        header[1] = HOSTILE
        write_rows(name, [header, *([*row[:-1], row[-1].replace("yes", "<b>&yes")] for row in rows)])


def test_an_evaluation_has_the_reports_figures_and_escapes_users_text(mltool, hostile):
    mltool("train", "train.csv", "-t", "churn", "-a", "logistic", "-o", "m.json")
    report = mltool("evaluate", "m.json", "test.csv", "--html", "r.html", "--json").json
    page = Parsed("r.html")
    assert list(page.plots) == [
        "ROC curve",
        "Precision-recall curve",
        "Calibration",
        "Lift",
        "Cumulative gains",
        "Confusion matrix",
        "Feature importance",
    ]
    assert {"<b>&yes", *map(figure, report["metrics"].values())} <= set(page.texts)
    assert "<script>$x^$" in page.plots["Feature importance"] and "<b>&yes" in page.plots["Confusion matrix"]


def test_the_other_pages(mltool, hostile):
    mltool("train", "train.csv", "-t", "spend", "-a", "linear", "-o", "m.json")
    mltool("evaluate", "m.json", "test.csv", "--html", "r.html", "--require", "r2>1", code=4)
    assert {"Residuals", "Actual against predicted", "Feature importance"} <= Parsed("r.html").plots.keys()
    mltool("inspect", "train.csv", "-t", "churn", "--html", "r.html")
    assert {"Information gain", "Correlations", "Scatter"} <= Parsed("r.html").plots.keys()
    mltool("pca", "train.csv", "--html", "r.html")
    assert "Orléans" in Parsed("r.html").plots["Scores"]
    mltool("inspect", "m.json", "--html", "r.html")
    assert HOSTILE.replace("\x1b", "\\x1b") in Parsed("r.html").texts


def test_a_missing_library_or_a_bad_path_stops_it_before_the_work(mltool, hostile, monkeypatch):
    assert "also an input" in mltool("inspect", "train.csv", "--html", "train.csv", code=2).err
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert "'.[report]'" in mltool("pca", "train.csv", "-o", "scores.csv", "--html", "r.html", code=2).err
    assert not Path("scores.csv").exists()
