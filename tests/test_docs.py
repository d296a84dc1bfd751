"""The manual's examples, run as a reader would run them."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.helpers import ROOT, SAMPLES, read_rows, write

PAGES = [
    "README.md",
    "docs/commands.md",
    "docs/choosing.md",
    "docs/explaining.md",
    "docs/input.md",
    "docs/memory.md",
    "docs/automation.md",
    "docs/monitoring.md",
    "docs/forecast.md",
    "docs/neural.md",
    "docs/trees.md",
    "docs/bayes.md",
    "docs/policy.md",
    "docs/rules.md",
    "docs/unsupervised.md",
]


def examples(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE)


@pytest.fixture
def shell(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("sample_data").symlink_to(SAMPLES)
    # An outer make must not hand its job server to the one under test.
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("MAKE", "MFLAGS"))}
    environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    return lambda script: subprocess.run(
        ["sh", "-ec", script], env=environment, capture_output=True, text=True, check=False
    )


@pytest.mark.parametrize("page", PAGES)
def test_shell_examples(shell, page):
    assert examples(page, "sh")
    done = shell("".join(examples(page, "sh")))
    assert done.returncode == 0, done.stderr


def test_python_example(shell):
    write("example.py", "".join(examples("docs/python.md", "python")))
    done = shell("python example.py")
    assert "probability_Adelie" in done.stdout, done.stderr


def test_the_nightly_job(shell):
    [script] = examples("docs/automation.md", "bash")
    write("nightly.sh", script.replace("-t churn", "-t churn -a logistic"))

    def night(customers, change=""):
        today = f"sed -n '1p;1802,$p' sample_data/churn.csv | awk -F, -v OFS=, 'NR > 1 {{ {change} }} 1' > today.csv"
        done = shell(f"head -n {customers} sample_data/churn.csv > customers.csv; {today}; sh nightly.sh")
        return done.returncode, done.stdout + done.stderr, Path("live.json").read_bytes(), read_rows("scores.csv")

    first, second = night(600), night(1800)
    assert (first[:2], second[:2], len(first[3])) == ((0, ""), (0, ""), 201)
    assert second[2] == Path("new.json").read_bytes() != first[2]
    write("nightly.sh", Path("nightly.sh").read_text().replace("auc>=0.75", "auc>=0.999"))
    code, said, *files = night(1500, "$7 *= 10")
    assert (code, files) == (4, list(second[2:]))
    assert all(words in said for words in ("'tickets' drifted", "auc>=0.999", "max_psi<1"))


@pytest.mark.parametrize("jobs", [1, 4])
def test_the_makefile(shell, jobs):
    [makefile] = examples("docs/automation.md", "make")
    write("Makefile", makefile)
    shell("head -n 1201 sample_data/churn.csv > customers.csv; head -n 51 customers.csv > today.csv")
    done = shell(f"make --silent -j{jobs}")
    assert (done.returncode, done.stdout, done.stderr, len(read_rows("scores.csv"))) == (0, "", "", 51)
    assert "mltool" not in shell("make").stdout

    scores = Path("scores.csv").read_bytes()
    write("Makefile", makefile.replace("auc>=0.8", "auc>=0.999"))
    failed = shell(f"cp sample_data/churn.csv customers.csv; make --silent -j{jobs}")
    assert "requirement not met" in failed.stderr
    assert (Path("scores.csv").read_bytes(), Path("report.json").exists()) == (scores, False)
