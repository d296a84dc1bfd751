"""The main jobs on tables of each shape, through each interface, and at ten times the rows."""

import sys
from pathlib import Path

from benchmarks import shape_peers
from benchmarks.harness import Bench, Timing, mltool, print_header, print_row, script
from benchmarks.shape_tables import SHAPES, table_of
from benchmarks.speed import SETTINGS

TREES = f"trees={shape_peers.TREES}"
BOOSTING = " ".join(f"-s {setting}" for setting in SETTINGS.replace("trees=100", TREES).split())
JOBS = {
    "logistic": "train {} -t y -a logistic -o logistic.json",
    "predict": "predict logistic.json {} -o scores.csv",
    "evaluate": "evaluate logistic.json {}",
    "boosting": f"train {{}} -t y -a boosting {BOOSTING} -o model.json",
    "forest": f"train {{}} -t y -a forest -s {TREES} -o model.json",
    "kmeans": "train {} --ignore y -a kmeans -s clusters=8 -o model.json",
    "pca": "pca {} --ignore y -k 2 --model model.json",
    "inspect": "inspect {}",
    "split": "split {} -o parts",
}
# The peers would take from a quarter of a minute to several.
UNRACED = {("tall", "forest"), ("tall", "split"), ("text", "forest"), ("categories", "forest")}
WAYS = ["logistic, from a pipe", "logistic, from Parquet", "logistic, in Python"]
API = "import sys, mltool; mltool.train(sys.argv[1], 'y', 'logistic').save('model.json')"


def run(bench: Bench) -> None:
    """`--only` takes a shape. Each figure is of one run, unless `--rounds` is over 5."""
    races = {shape: _races(bench, shape) for shape in filter(bench.wants, SHAPES)}
    print_header(["seconds, and the peer's over that", *races])
    for job in [*JOBS, *WAYS]:
        print_row([job, *(_cell(*race[job]) if job in race else "" for race in races.values())])
    print()
    print_header(["peak MB, mltool / peer", *races])
    for job in JOBS:
        pairs = (filter(None, race.get(job, [])) for race in races.values())
        print_row([job, *(" / ".join(f"{one.megabytes:.0f}" for one in pair) for pair in pairs)])
    if "tall" in races:
        print()
        _tenfold(bench, {job: races["tall"][job][0] for job in JOBS})


def _timed(bench: Bench, command: list[str]) -> Timing:
    return bench.medians({"": command})[""] if bench.rounds > 5 else bench.time(command)


def _ours(job: str, table: object) -> list[str]:
    return mltool(*(word.format(table) for word in JOBS[job].split()))


def _peer(job: str, table: Path) -> list[str]:
    return [sys.executable, shape_peers.__file__, job, str(table)]


def _races(bench: Bench, shape: str) -> dict[str, tuple[Timing, Timing | None]]:
    table = table_of(bench, shape)
    parquet = table.with_suffix(".parquet")
    races = {
        job: (_timed(bench, _ours(job, table)), None if (shape, job) in UNRACED else _timed(bench, _peer(job, table)))
        for job in JOBS
        if (shape, job) != ("text", "pca")
    }
    piped = ["sh", "-c", 'cat "$0" | "$@"', str(table), *_ours("logistic", "-")]
    ours = [_timed(bench, command) for command in (piped, _ours("logistic", parquet), script(API, table))]
    from_text, from_parquet = races["logistic"][1], _timed(bench, _peer("logistic", parquet))
    return races | dict(zip(WAYS, zip(ours, [from_text, from_parquet, from_text], strict=True), strict=True))


def _cell(ours: Timing, peer: Timing | None) -> str:
    return f"{ours.seconds:.2f}" + (f", {peer.seconds / ours.seconds:.1f}x" if peer else "")


def _tenfold(bench: Bench, tall: dict[str, Timing]) -> None:
    print_header(["from 100k rows to 1M", "seconds", "times", "peak MB", "times"])
    for job, large in tall.items():
        small = _timed(bench, _ours(job, table_of(bench, "tenth")))
        seconds = [f"{small.seconds:.2f} to {large.seconds:.2f}", f"{large.seconds / small.seconds:.1f}"]
        memory = [f"{small.megabytes:.0f} to {large.megabytes:.0f}", f"{large.megabytes / small.megabytes:.1f}"]
        print_row([job, *seconds, *memory])
