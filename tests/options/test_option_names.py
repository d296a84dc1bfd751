"""Each interface spells an option in its own way."""

import ast
import re
from pathlib import Path

import pytest

import mltool as library
from mltool.options.catalogue import JOBS, options_of
from mltool.options.declaration import declared_options
from mltool.options.flags import as_flag
from tests.helpers import ROOT, customers, write_rows

NAMES = {"json", "quiet", *(name for job in JOBS for name in declared_options(options_of(job)))}


def test_below_the_command_line_options_are_mentioned_and_never_spelled():
    flags = re.compile("|".join(rf"--{name.replace('_', '-')}\b" for name in NAMES))
    faults = []
    for path in (ROOT / "mltool").rglob("*.py"):
        nodes = [] if path.parent.name in ("cli", "kernels") else list(ast.walk(ast.parse(path.read_text())))
        docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
        for node in nodes:
            if isinstance(node, ast.Constant) and node not in docstrings and flags.search(str(node.value)):
                faults.append((path.name, node.value))
            is_mention = isinstance(node, ast.Call) and getattr(node.func, "id", None) == "option"
            if is_mention and isinstance(name := node.args[0], ast.Constant) and name.value not in NAMES:
                faults.append((path.name, name.value))
    assert not faults


def test_errors(mltool):
    data = write_rows("train.csv", customers())
    assert "--group, --time" in mltool("train", data, "--group", "city", "--time", "joined", code=2).err
    with pytest.raises(library.MltoolError, match="group=, time="):
        library.train(data, group="city", time="joined")


def test_a_missing_argument(mltool):
    assert "missing DATA" in mltool("train", code=2).err
    with pytest.raises(library.MltoolError, match="missing data="):
        library.train(target="y")


def test_reports_pages_and_warnings(mltool):
    data = write_rows("train.csv", customers())
    shell = mltool("pca", data, "--ignore", "age", "--relabel", "a=b", "--html", "shell.html", "--json")
    with pytest.warns(library.MltoolWarning, match="^relabel= did nothing"):
        report = library.pca(data, ignore="age", relabel={"a": "b"}, html="python.html").attrs["report"]
    assert {"name": "age", "reason": "--ignore"} in shell.json["ignored"]
    assert {"name": "age", "reason": "ignore="} in report["ignored"]
    assert "--relabel did nothing" in shell.err
    assert "--ignore" in Path("shell.html").read_text()
    assert "ignore=" in Path("python.html").read_text()


def test_a_list_is_spelled_as_it_must_be_typed():
    assert as_flag("ignore", ["a", "b"]) == "--ignore a,b"
    assert as_flag("na", ["?", "x"]) == "--na '?' --na x"
