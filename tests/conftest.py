import json
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from threadpoolctl import threadpool_limits

from mltool.cli.main import execute
from tests.helpers import customers, rows_of, write, write_rows

settings.register_profile(
    "quick", max_examples=60, deadline=None, derandomize=True, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")


def pytest_addoption(parser):
    parser.addoption("--data", type=Path, help="A folder of public data sets, for the checks that need them.")


@pytest.fixture
def public_data(request):
    folder = request.config.getoption("--data")
    if folder is None:
        pytest.skip("needs --data")
    return Path(request.config.invocation_params.dir, folder)


@pytest.fixture(autouse=True, scope="session")
def _one_blas_thread():
    import numpy  # noqa: F401  (the limit reaches only libraries that are loaded)

    with threadpool_limits(1):
        yield


class Outcome:
    def __init__(self, code, out, err):
        self.code, self.out, self.err = code, out, err

    @property
    def json(self):
        return json.loads(self.out, parse_constant=pytest.fail)


@pytest.fixture
def mltool(tmp_path, monkeypatch, capfd):
    """Runs a command line in this process, in an empty folder, and checks its exit code."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("MLTOOL_DEBUG", raising=False)

    def run(*arguments, code=0):
        capfd.readouterr()
        outcome = Outcome(execute(list(map(str, arguments))), *capfd.readouterr())
        assert code is None or outcome.code == code, outcome.err
        assert "bug in mltool" not in outcome.err
        return outcome

    return run


@pytest.fixture
def understood(mltool):
    """The rows of a file as the reader understood them, by way of `clean`."""

    def read(content, *options):
        return rows_of(mltool("clean", write("input.csv", content), "--quiet", *options).out)

    return read


@pytest.fixture
def churn_model(mltool):
    """model.json, a logistic model of train.csv; today.csv has fresh rows."""
    write_rows("today.csv", customers(80, seed=1))
    mltool("train", write_rows("train.csv", customers()), "-t", "churn", "-a", "logistic", "-o", "model.json")
    return "model.json"
