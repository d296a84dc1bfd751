import argparse
import tempfile
from importlib import import_module
from pathlib import Path

from benchmarks.harness import Bench

SUITES = sorted(path.stem for path in Path(__file__).parent.glob("*.py") if "\ndef run(bench" in path.read_text())

parser = argparse.ArgumentParser(prog="python -m benchmarks")
parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"any of {', '.join(SUITES)}; all unless given")
parser.add_argument("--data", type=Path, help="a folder of public data sets; jobs that need it are skipped without")
parser.add_argument("--work", type=Path, help="keep generated tables here between runs")
parser.add_argument("--rounds", type=int, default=5, help="alternating runs of each short job; long ones get 3")
parser.add_argument("--only", default="", help="just the jobs whose name has this text")
options = parser.parse_args()

with tempfile.TemporaryDirectory() as scratch:
    work = (options.work or Path(scratch)).resolve()
    work.mkdir(parents=True, exist_ok=True)
    bench = Bench(options.data and options.data.resolve(), work, options.rounds, options.only)
    for suite in options.suites or SUITES:
        print(f"\n## {suite}\n")
        import_module(f"benchmarks.{suite}").run(bench)
