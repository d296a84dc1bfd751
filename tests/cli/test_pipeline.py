"""What holds for every command in a pipeline: whole outputs, quiet endings, and users' text kept as text."""

import contextvars
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from mltool.tables import output
from tests.helpers import COMMAND, ROOT, customers, read_rows, write, write_rows

ODD = "=[/kg]<script>\x1b[2Jé"
JOBS = {
    "compare": "t.csv -t {churn} -a logistic,stump -o out.json",
    "evaluate": "model.json t.csv --by {city} --curve out.csv --html out.html",
    "predict": "model.json t.csv --probabilities --explain 2 -o out.csv",
    "explain": "model.json t.csv",
    "inspect": "t.csv -t {churn} --html out.html",
    "drift": "model.json t.csv",
    "forecast": "t.csv -t {spend} --time {joined} --horizon 2 -a naive -o out.csv --model out.json",
    "policy": "t.csv --state {city} --next-state {next} --action {churn} --reward {spend} -o out.json",
    "rules": "t.csv --layout table --min-count 9 -o out.csv --model out.json",
    "pca": "t.csv -o out.csv --model out.json --html out.html",
    "evolve": "--select-features t.csv -t {spend} --learner linear --evaluations 3 -o out.json --history out.csv",
    "clean": "t.csv --gaps fill -t {churn} -o out.csv",
}
WRITERS = [name for name, job in JOBS.items() if "out." in job]


@pytest.fixture
def job(mltool):
    """A command's arguments, on a table whose names and values all begin oddly. Its outputs exist already."""
    names, *rows = customers(60)
    for day, row in enumerate(rows):
        row[3], row[4], row[6] = ODD + row[3], np.datetime64("2023-01-01") + day, ODD + row[6]
        row.append(rows[day // 2][3])
    odd = {name: ODD + name for name in [*names, "next"]}
    write_rows("t.csv", [odd.values(), *rows])
    mltool("train", "t.csv", "-t", odd["churn"], "-a", "logistic", "-o", "model.json")

    def arguments(name):
        for path in re.findall(r"out\.\w+", JOBS[name]):
            write(path, "old")
        return [name, *(word.format(**odd) for word in JOBS[name].split())]

    return arguments


def outputs():
    """With any temporary that was left."""
    return {path.name: path.read_text() for path in Path().glob("*out.*")}


@pytest.mark.parametrize("name", JOBS)
def test_names_and_values_stay_text(mltool, job, name):
    done = mltool(*job(name))
    assert "=[/kg]<script>\\x1b[2Jé" in done.out
    assert "\x1b" not in done.out + done.err
    assert not re.search("<script|\x1b", outputs().get("out.html", ""))
    typed = {cell for row in read_rows("t.csv") for cell in row}
    composed = {cell for row in read_rows("out.csv") for cell in row} - typed if "out.csv" in outputs() else []
    assert not [cell for cell in composed if re.match(r"[=+@]|-\D", cell)]


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
@pytest.mark.parametrize("name", WRITERS)
def test_no_room_for_the_last_output_leaves_all_the_old_ones(mltool, job, name):
    arguments = job(name)
    Path(arguments[-1]).unlink()
    old = outputs()
    assert "No space left" in mltool(*arguments[:-1], "/dev/full", code=1).err
    assert outputs() == old


@pytest.mark.parametrize("name", ["compare", "forecast", "policy", "rules", "evolve", "clean"])
def test_a_run_that_overtakes_another_leaves_whole_files(mltool, job, name, monkeypatch):
    arguments, publish = job(name), output._publish
    mltool(*arguments)
    alone = outputs()

    def overtaken(staged):
        monkeypatch.setattr(output, "_publish", publish)
        contextvars.Context().run(mltool, *arguments, "--seed", 1)
        publish(staged)

    monkeypatch.setattr(output, "_publish", overtaken)
    mltool(*arguments)
    assert outputs() == alone


# Every job in one process, in which nothing can be written outside the working and temporary folders.
READ_ONLY = """
import ast, os, sys
from mltool.cli.main import execute

def refuse(event, details):
    writes = event == "os.mkdir" or (event == "open" and details[2] & (os.O_WRONLY | os.O_RDWR))
    if writes and not isinstance(details[0], int) and not os.path.abspath(details[0]).startswith(os.getcwd()):
        raise PermissionError(13, "Read-only file system", details[0])

sys.addaudithook(refuse)
sys.stdout.reconfigure(errors="backslashreplace")
sys.exit(any(execute(arguments) for arguments in ast.literal_eval(sys.argv[1])))
"""


def test_no_home_an_ascii_locale_and_a_read_only_install(job):
    bare = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0", "PYTHONPATH": str(ROOT), "TMPDIR": "."}
    jobs = ascii(list(map(job, JOBS)))
    done = subprocess.run([sys.executable, "-c", READ_ONLY, jobs], env=bare, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "Matplotlib" not in done.stderr
    assert "old" not in outputs().values()


@pytest.mark.parametrize("name", ["drift", "forecast"])
def test_a_report_that_nobody_reads_ends_silently(job, name):
    with subprocess.Popen([*COMMAND, *job(name)], stdout=-1, stderr=-1) as child:
        child.stdout.close()
        assert (child.stderr.read(), child.wait()) == (b"", 141)


@pytest.mark.parametrize(
    ("name", "number"),
    [("explain", signal.SIGINT), ("drift", signal.SIGTERM), ("compare", signal.SIGTERM), ("forecast", signal.SIGINT)],
)
def test_a_signal_ends_it_with_the_old_outputs(job, name, number):
    command, old = [*COMMAND, *("-" if word == "t.csv" else word for word in job(name))], outputs()
    with subprocess.Popen(
        command, stdin=-1, stderr=-1, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    ) as child:
        header, _, rows = Path("t.csv").read_bytes().partition(b"\n")
        child.stdin.write(header + b"\n" + rows * 30)  # More than a pipe holds, so the job has begun.
        child.stdin.flush()
        child.send_signal(number)
        assert (child.wait(60), child.stderr.read()) == (128 + number, b"")
    assert outputs() == old
