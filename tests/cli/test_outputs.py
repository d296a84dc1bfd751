"""A run is one transaction: if it exits 1, 2 or 3, every output is as it was."""

import errno
import os
import subprocess
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from pathlib import Path

import pytest

from mltool import load
from mltool.options.catalogue import JOBS as COMMANDS
from mltool.render.terminal import Terminal
from mltool.tables.output import Output, output_transaction, writing
from tests.helpers import COMMAND, SAMPLES, process, write

pytestmark = pytest.mark.usefixtures("churn_model")
needs_full_device = pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")

JOBS = {
    "split": "train.csv -o out",
    "train": "train.csv -t churn -a stump -o out/model.json",
    "compare": "train.csv -t churn -a logistic,stump -o out/model.json",
    "evaluate": "model.json today.csv --curve out/table.csv --promote out/live.json --html out/page.html",
    "predict": "model.json today.csv -o out/table.csv",
    "clean": "today.csv -o out/table.parquet",
    "pca": "today.csv -o out/table.csv --model out/model.json",
    "rules": "today.csv --layout table --min-count 9 -o out/table.csv --model out/model.json",
    "forecast": "series.csv -t y --time t --horizon 2 -a naive -o out/table.csv --model out/model.json",
    "policy": "offers.csv -o out/model.json",
    "evolve": "--minimize x*x --var x=0:1 --evaluations 20 -o out/best.json --history out/table.csv",
    "inspect": "model.json --html out/page.html",
    "explain": "model.json",
    "export": "plain.json -o out/model.sql --dialect sqlite --table t",
    "drift": "model.json today.csv",
    "algorithms": "",
}
SEVERAL_OUTPUTS = ["split", "evaluate", "pca", "rules", "forecast", "evolve"]


@pytest.fixture
def job(mltool, churn_model, monkeypatch):
    """A command's arguments. Its outputs exist already in out/, but for validation.csv of `split`."""
    monkeypatch.setattr("mltool.render.html.galleries.plots_of", lambda result: [])  # Drawing takes seconds.
    write("series.csv", "t,y\n" + "".join(f"{step},{step % 5}\n" for step in range(30)))
    write("offers.csv", (SAMPLES / "offers.csv").read_bytes())
    Path("out").mkdir()

    def arguments(name):
        words = JOBS[name].split()
        if name == "export":
            mltool("train", "train.csv", "-t", "churn", "-a", "stump", "--exportable", "sql", "-o", "plain.json")
        for path in ["out/train.csv", "out/test.csv"] if name == "split" else words:
            if path.startswith("out/"):
                write(path, Path(churn_model).read_bytes() + b"\n" if "live" in path else "old")
        return [name, *words]

    return arguments


def outputs():
    """With any temporary or backup that was left."""
    return {path.name: path.read_bytes() for path in Path("out").iterdir()}


@contextmanager
def full(redirect):
    with suppress(OSError), open("/dev/full", "w") as device, redirect(device):  # Closing it fails too.
        yield


def fail_rename(monkeypatch, name, failure):
    """The first rename onto a file of this name fails."""
    replace, failures = Path.replace, [failure]

    def failing(source, target):
        if target.name == name and failures:
            raise failures.pop()
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", failing)


def refuse(*arguments):
    raise PermissionError(errno.EPERM, "refused")


@needs_full_device
@pytest.mark.parametrize("name", COMMANDS)
def test_outputs_are_replaced_only_once_the_report_is_written(mltool, job, name):
    arguments, old = job(name), outputs()
    with full(redirect_stdout):
        failed = mltool(*arguments, code=None)
    assert (failed.code, outputs()) == (1, old)
    assert failed.err.endswith("error: cannot write the report: No space left on device\n")
    mltool(*arguments)
    assert not outputs().items() & old.items()
    assert not list(Path("out").glob(".*"))


@needs_full_device
@pytest.mark.parametrize(("options", "code"), [([], 1), (["--strict"], 3)])
def test_a_last_warning_that_cannot_be_shown_or_trips_strict(mltool, job, monkeypatch, options, code):
    arguments, old = job("forecast"), outputs()
    monkeypatch.setattr(Terminal, "report", lambda terminal, *_, **__: terminal.warn("late"))
    with full(redirect_stderr):
        failed = mltool(*arguments, *options, code=None)
    assert (failed.code, outputs()) == (code, old)


@pytest.mark.parametrize("name", SEVERAL_OUTPUTS)
def test_a_failed_last_rename_undoes_the_others(mltool, job, monkeypatch, name):
    arguments, old = job(name), outputs()
    last = "test.csv" if name == "split" else Path(arguments[-1]).name
    fail_rename(monkeypatch, last, OSError(errno.EIO, "failed"))
    assert f"{last}: Input/output error" in mltool(*arguments, code=1).err
    assert outputs() == old


@pytest.mark.parametrize("has_links", [True, False])
@pytest.mark.parametrize("part", ["train.csv", "validation.csv", "test.csv"])
def test_an_interruption_at_any_rename_leaves_the_old_files(mltool, job, monkeypatch, part, has_links):
    arguments, old = job("split"), outputs()
    if not has_links:
        monkeypatch.setattr(Path, "hardlink_to", refuse)
    fail_rename(monkeypatch, part, KeyboardInterrupt())
    mltool(*arguments, code=130)
    assert outputs() == old
    mltool(*arguments)
    assert sorted(outputs()) == ["test.csv", "train.csv", "validation.csv"]


@pytest.mark.parametrize(
    ("descriptor", "options", "code"),
    [(1, ["--json"], 1), (1, ["--quiet"], 0), (2, ["--relabel", "a=b"], 1), (2, [], 0)],
)
def test_a_closed_descriptor_fails_only_a_run_that_writes_to_it(job, descriptor, options, code):
    done = process(*job("train"), *options, preexec_fn=lambda: os.close(descriptor))
    assert (done.returncode, outputs()["model.json"] == b"old") == (code, code == 1)
    assert done.stderr in (b"", b"error: cannot write the report: Bad file descriptor\n")


def test_a_reader_that_leaves_does_not_lose_the_model(job):
    with subprocess.Popen([*COMMAND, *job("train")], stdout=subprocess.PIPE) as child:
        child.stdout.close()
    assert (child.returncode, b"stump" in outputs()["model.json"]) == (141, True)


def test_a_failed_gate_writes_its_report_and_promotes_nothing(mltool, job):
    arguments, old = job("evaluate"), outputs()
    mltool(*arguments, "--require", "auc>1", code=4)
    assert [name for name, content in outputs().items() if content == old[name]] == ["live.json"]


@needs_full_device
def test_a_checkpoint_outlasts_a_failed_run(mltool, job):
    arguments, old = [*job("evolve"), "--checkpoint", "search.json"], outputs()
    with full(redirect_stdout):
        failed = mltool(*arguments, code=None)
    assert (failed.code, outputs()) == (1, old)
    assert "resumed from the checkpoint" in mltool(*arguments).out


def test_python_saves_at_once():
    load("model.json").save("copy.json")
    assert Path("copy.json").read_bytes() == Path("model.json").read_bytes()


def test_a_whole_file_is_flushed_to_disk_before_its_rename(monkeypatch):
    target, flushed = Path(write("file.txt", "old")), []
    monkeypatch.setattr(os, "fsync", lambda descriptor: flushed.append((os.fstat(descriptor), target.read_text())))
    with output_transaction(), writing([Output("file.txt")]) as [file]:
        file.write(b"newer")
    assert [(new.st_ino, new.st_size, old) for new, old in flushed] == [(target.stat().st_ino, 5, "old")]


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
@pytest.mark.parametrize("may_give_away", [True, False])
def test_a_replaced_file_keeps_its_mode_and_where_allowed_its_owner(mltool, job, monkeypatch, may_give_away):
    arguments, target, fchown = job("predict"), Path("out/table.csv"), os.fchown
    os.chown(target, 1234, 5678)
    target.chmod(0o640)
    if not may_give_away:
        monkeypatch.setattr(os, "fchown", lambda file, owner, group: (fchown if owner < 0 else refuse)(file, -1, group))
    mltool(*arguments)
    new = target.stat()
    assert (new.st_uid, new.st_gid, new.st_mode & 0o777) == (1234 if may_give_away else 0, 5678, 0o640)
    assert target.read_text().startswith("customer_id")
