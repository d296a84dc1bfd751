"""`--scheduler` against a real `dask scheduler` and two `dask worker` processes, on loopback."""

import csv
import gzip
import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextvars import Context
from http.client import HTTPConnection
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil
import pyarrow.csv
import pyarrow.parquet
import pytest
from distributed import Client, get_client

from mltool.cluster.connection import connected
from mltool.core.errors import DataError
from mltool.core.option_names import option
from mltool.options.reading import ReadOptions
from mltool.runtime import spill
from mltool.runtime.listener import Listener
from mltool.runtime.run import Run
from mltool.tables.table import Table
from tests.helpers import ROOT, SAMPLES

pytestmark = pytest.mark.xdist_group("cluster")  # With --dist loadgroup, they share one cluster.

ROWS = 42_000  # Enough for two byte ranges of the file, and two shards for each algorithm.
CHURN = SAMPLES / "churn.csv"
BOOSTING = ["-t", "y", "-a", "boosting", "-s", "trees=6", "-s", "leaves=12"]


class RunningCluster(NamedTuple):
    address: str
    client: Client


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """Its processes work in a folder of their own. A worker that dies is started again by its nanny."""
    home, processes = tmp_path_factory.mktemp("cluster"), []
    environment = {**os.environ, "PYTHONPATH": str(ROOT), "DASK_TEMPORARY_DIRECTORY": str(home)}

    def start(*arguments):
        shared = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        command = [sys.executable, "-m", "dask", *arguments, *shared, "--scheduler-file", "scheduler.json"]
        quiet = subprocess.DEVNULL
        processes.append(subprocess.Popen(command, cwd=home, env=environment, stderr=quiet, start_new_session=True))

    try:
        start("scheduler", "--port", "0")
        start("worker", "--nthreads", "1")
        start("worker", "--nthreads", "1")
        while not (home / "scheduler.json").exists():
            assert processes[0].poll() is None
            time.sleep(0.05)
        with Client(scheduler_file=str(home / "scheduler.json"), set_as_default=False) as client:
            client.wait_for_workers(2, 120)
            yield RunningCluster(client.scheduler.address, client)
    finally:
        for process in processes:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    random, path = np.random.default_rng(0), tmp_path_factory.mktemp("shared") / "big.csv"
    x, kinds = random.normal(size=(ROWS, 12)).round(3), random.choice(list("abcd"), ROWS)
    y = x[:, 0] * x[:, 1] + x[:, 2] + (kinds == "a") + random.normal(size=ROWS) / 2 > 0
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow([*(f"x{index}" for index in range(12)), "kind", "y"])
        writer.writerows([*row, kind, int(one)] for row, kind, one in zip(x.tolist(), kinds, y, strict=True))
    return path


@pytest.fixture
def both(mltool, cluster):
    """The reports of one machine and of the cluster. OUT stands for `one` and for `many`."""

    def run(*arguments, code=0):
        cluster.client.wait_for_workers(2, 120)
        found = [
            mltool(*(str(one).replace("OUT", name) for one in arguments), "--json", *more, code=code)
            for name, more in (("one", []), ("many", ["--scheduler", cluster.address]))
        ]
        assert found[0].err == found[1].err
        assert not list(Path().glob(".mltool-*"))
        return [outcome.err if code else json.loads(outcome.out.replace('"many.', '"one.')) for outcome in found]

    return run


def same_files(suffix):
    return Path(f"one.{suffix}").read_bytes() == Path(f"many.{suffix}").read_bytes()


def assert_close(one, many):
    if isinstance(one, dict):
        assert one.keys() == many.keys()
        for key in one.keys() - {"seconds"}:
            assert_close(one[key], many[key])
    elif isinstance(one, list):
        for pair in zip(one, many, strict=True):
            assert_close(*pair)
    else:
        assert many == (pytest.approx(one, rel=1e-6, abs=1e-9) if isinstance(one, float) else one)


def soon(holds):
    return any(holds() or time.sleep(0.05) for _ in range(400))


@pytest.fixture
def tasks(cluster):
    """The worker of each task with this name that has run since the test began."""
    cluster.client.get_task_stream()  # Starts the record.
    since = time.time()
    return lambda name: [one["worker"] for one in cluster.client.get_task_stream(since) if one["key"].startswith(name)]


@pytest.mark.parametrize(
    "options",
    [
        BOOSTING,
        [*BOOSTING[2:], "-t", "x0", "-s", "loss=absolute"],
        ["-a", "kmeans", "-s", "clusters=3", "-s", "starts=1"],
    ],
    ids=["boosting", "quantiles", "kmeans"],
)
def test_shards_on_both_workers_give_the_same_bytes(both, cluster, tasks, table, options):
    assert_close(*both("train", table, *options, "-o", "OUT.json"))
    assert same_files("json")
    assert len(set(tasks("ShardActor"))) == 2
    assert soon(lambda: not any(cluster.client.run(lambda dask_worker: len(dask_worker.state.tasks)).values()))


@pytest.mark.parametrize("options", [["-t", "y", "-a", "logistic"], ["-t", "x2", "-a", "linear"]])
def test_linear_models_agree_to_rounding(both, tasks, table, options):
    assert_close(*both("train", table, *options))
    assert len(set(tasks("ShardActor" if "logistic" in options else "run_task"))) == 2


def test_pca_and_its_scores(both, table):
    assert_close(*both("pca", table, "-k", "2", "--keep", "kind", "-o", "OUT.csv"))
    one, many = (pyarrow.csv.read_csv(f"{name}.csv") for name in ("one", "many"))
    assert one["kind"] == many["kind"]
    np.testing.assert_allclose(one["pc2"], many["pc2"], atol=1e-8)


def test_predict_and_evaluate_by_byte_range_row_group_and_file(both, mltool, table):
    mltool("train", table, *BOOSTING, "--where", "x5 > 1", "-o", "model.json")
    pyarrow.parquet.write_table(pyarrow.csv.read_csv(table), "big.parquet", row_group_size=9000)
    Path("parts").mkdir()
    lines = table.read_bytes().splitlines(keepends=True)
    Path("parts/a.csv").write_bytes(b"".join(lines[:500]))
    Path("parts/b.csv.gz").write_bytes(gzip.compress(b"".join(lines[:1] + lines[500:900])))
    for data in (table, "big.parquet", "parts"):
        assert_close(*both("predict", "model.json", data, "--probabilities", "--keep", "x0", "-o", "OUT.csv"))
        assert same_files("csv")
    assert_close(*both("evaluate", "model.json", "big.parquet", "--where", "x5 < -1", "--against", "model.json"))


def test_a_fault_deep_in_a_file_has_its_line(both, table):
    Path("bad.csv").write_bytes(table.read_bytes() + b"1,2,3\n")
    assert f"bad.csv, line {ROWS + 2}: 3 cells" in both("train", "bad.csv", *BOOSTING, code=3)[1]


@pytest.mark.parametrize(
    "arguments",
    [
        ["train", CHURN, "-t", "churn", "-a", "logistic", "--cv", "3"],
        ["train", CHURN, "-t", "churn", "-a", "logistic", "--trials", "5"],
        ["compare", CHURN, "-t", "churn", "-a", "tree,logistic,naive-bayes", "--cv", "2"],
        ["evolve", "--select-features", CHURN, "-t", "churn", "--learner", "logistic", "--evaluations", "6"],
        ["evolve", "--command", "./echo {n}", "--minimize", "(output - 3)**2", "--var", "n=1:6:int"],
    ],
    ids=["folds", "tune", "compare", "features", "command"],
)
def test_jobs_that_fan_out(both, tasks, arguments):
    Path("echo").write_text('#!/bin/sh\necho "$1"\n')
    Path("echo").chmod(0o755)
    assert_close(*both(*arguments))
    assert len(tasks("run_task")) >= 5


def test_warnings_come_back_and_strict_stops(both):
    Path("missing.csv").write_text("x,y\n" + "".join(f"{row % 7},{row % 5}\n" for row in range(40)) + "3,\n")
    assert "left out 1 row" in both("train", "missing.csv", "-t", "y", "-a", "baseline")[1]["warnings"][0]
    assert "--strict" in both("train", "missing.csv", "-t", "y", "-a", "baseline", "--strict", code=3)[1]


def test_progress_from_a_worker_may_mention_an_option(cluster, tmp_path):
    class Shown(Listener):
        def show_warning(self, message):
            pass

        def status(self, text):
            self.note(text)

    with connected(Run(listener=Shown()), cluster.address, str(tmp_path), None, False) as run:
        run.delegate(lambda: run.listener.status(f"see {option('seed')}"))
        assert soon(lambda: run.listener.notes == [f"see {option('seed')}"])


def test_the_client_reads_only_the_head_of_the_table(mltool, cluster, table, monkeypatch):
    monkeypatch.setattr("mltool.tables.delimited.read_blocks", None)
    monkeypatch.setattr("mltool.tables.byte_ranges.read_blocks", None)
    mltool("train", table, "-t", "y", "-a", "baseline", "-o", "model.json", "--scheduler", cluster.address)
    mltool("predict", "model.json", table, "-o", "out.csv", "--scheduler", cluster.address)
    assert len(Path("out.csv").read_text().splitlines()) == ROWS + 1


def test_a_worker_spills_only_for_the_job_that_does(cluster, tmp_path):
    def is_spilling(run):
        return run.delegate(lambda: (run.spill_store is spill.current_store(), spill.is_open()))

    def other_job():
        with connected(Run(), cluster.address, str(tmp_path), None, False) as other:
            return [is_spilling(other) for _ in range(4)]

    with connected(Run(), cluster.address, str(tmp_path), None, False) as run:
        spill.begin(1 << 40)
        assert is_spilling(run) == (True, True)
        with run.shard_workers(int, [0, 1]) as shards:  # These keep the job's store open on both workers.
            assert shards.each(lambda _: spill.is_open()) == [True, True]
            assert Context().run(other_job) == [(True, False)] * 4
            assert shards.each(lambda _: spill.is_open()) == [True, True]


def test_a_time_limit_holds_on_workers(cluster, tmp_path):
    with connected(Run(deadline=time.monotonic() + 100), cluster.address, str(tmp_path), None, False) as run:
        assert 20 < run.delegate(lambda: run.seconds_left) < 100


@pytest.mark.parametrize("victim", ["shard", "coordinator"])
def test_a_killed_worker_costs_only_time(both, cluster, table, tmp_path, victim):
    """The worker kills itself in the middle of its third tree."""

    def arm(flag_file):
        from distributed import get_worker

        from mltool.algorithms.trees.shard import BoostingShard

        original, calls = BoostingShard.sum_children, []

        def fatal(*arguments):
            calls.append(None)
            if len(calls) == 14 and bool(get_worker().state.long_running) == (victim == "coordinator"):
                Path(flag_file).touch()
                os.kill(os.getpid(), signal.SIGKILL)
            if len(calls) == 14:
                BoostingShard.sum_children = original
            return original(*arguments)

        BoostingShard.sum_children = fatal

    cluster.client.wait_for_workers(2, 120)
    cluster.client.run(arm, str(tmp_path / "killed"))
    both("train", table, *BOOSTING, "-s", "early_stopping=false", "-o", "OUT.json")
    assert Path("killed").exists()
    assert same_files("json")


def test_another_version_on_a_worker(mltool, cluster):
    def claim(version):
        sys.modules["mltool"].__version__ = version

    cluster.client.wait_for_workers(2, 120)
    cluster.client.run(lambda: __import__("mltool").__name__)
    worker = min(cluster.client.nthreads())
    cluster.client.run(claim, "0.0.1", workers=[worker])
    try:
        outcome = mltool("train", CHURN, "-t", "churn", "--scheduler", cluster.address, code=1)
    finally:
        cluster.client.run(claim, sys.modules["mltool"].__version__)
    assert f"the worker {worker} has mltool 0.0.1" in outcome.err


def test_a_file_that_workers_do_not_see(cluster, tmp_path):
    (path := tmp_path / "local.csv").write_text("a,b\n1,2\n")
    with connected(Run(), cluster.address, str(tmp_path), None, False) as run:
        table = Table.open(str(path), ReadOptions(), run)
        path.unlink()
        with pytest.raises(DataError, match="shared storage"):
            list(table.map(len, run))


def test_a_pipe_is_refused(mltool, cluster):
    assert "cannot read standard input" in mltool("pca", "-", "--scheduler", cluster.address, code=2).err


def test_an_unreachable_scheduler(mltool, monkeypatch):
    monkeypatch.setattr("mltool.cluster.connection.CONNECT_SECONDS", 0.3)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        assert f"cannot reach a Dask scheduler at {address}" in mltool("pca", CHURN, "--scheduler", address, code=1).err


def test_slips_in_the_options(mltool, monkeypatch):
    assert "HOST:8786" in mltool("pca", CHURN, "--scheduler", "locl", code=2).err
    assert "needs --scheduler" in mltool("pca", CHURN, "--scratch", ".", code=2).err
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert "pip install '.[dask]'" in mltool("pca", CHURN, "--scheduler", "local", code=2).err


def test_local_listens_on_loopback_alone_and_leaves_nothing(tmp_path):
    with connected(Run(), "local", str(tmp_path), None, False) as run:
        worker = psutil.Process(run.delegate(os.getpid))
        sockets = [one for process in (psutil.Process(), worker) for one in process.net_connections()]
        assert {one.laddr.ip for one in sockets if one.status == "LISTEN"} == {"127.0.0.1"}
        web = HTTPConnection("127.0.0.1", get_client().cluster.scheduler.http_server.port)
        for page in ("/status", "/info/main/workers.html"):
            web.request("GET", page)
            assert web.getresponse().status == 404
            web.close()
    assert not worker.is_running()
    assert not list(tmp_path.iterdir())
