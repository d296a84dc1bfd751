"""Out-of-core jobs, on tables past `--memory`: the peak, how time grows, and the loss with and without a cap."""

import os

from benchmarks.harness import Bench, mltool, print_header, print_row

# The cap grows with the table, so that both sizes spill to disk.
CAPS = {1_000_000: "250MB", 10_000_000: "1GB"}
LEARNERS = {
    "boosting": ["-t", "y", "-a", "boosting", "-s", "trees=20", "-s", "early_stopping=false"],
    "logistic": ["-t", "y", "-a", "logistic"],
    "auto": ["-t", "y"],
    "linear": ["-t", "x0", "-a", "linear"],
    "ridge": ["-t", "x0", "-a", "ridge"],
    "sgd": ["-t", "y", "-a", "sgd"],
    "naive-bayes": ["-t", "y", "-a", "naive-bayes"],
    "mlp": ["-t", "y", "-a", "mlp", "-s", "epochs=1"],
    "kmeans": ["-a", "kmeans", "-s", "clusters=4"],
    "pca": ["-a", "pca", "-s", "components=4"],
}
USUAL = ("boosting", "predict")  # The others take many minutes, so they need `--only NAME` or `--only every`.
LOSSES = ("log_loss", "rmse", "inertia", "reconstruction_error")


def run(bench: Bench) -> None:
    sizes = [f"{rows // 10**6}M rows, {cap}" for rows, cap in CAPS.items()]
    print_header(["job", *sizes, "time for 10 times the rows", "10M rows, no cap", "loss, with the cap / without"])
    for name, options in LEARNERS.items():
        if _is_wanted(bench, name):
            jobs = [["train", rows, *options, "-o", f"{name}-{rows}.json"] for rows in CAPS]
            times = _capped(bench, jobs)
            whole = bench.time(mltool("train", bench.synthetic(max(CAPS)), *options, "-o", "whole.json"))
            losses = [_loss(bench, model) for model in (f"{name}-{max(CAPS)}.json", "whole.json")]
            print_row([f"`train`, {name}", *times, _cell(whole), " / ".join(losses)])
    bench.output(mltool("train", bench.synthetic(100_000, 1), *LEARNERS["boosting"], "-o", "small.json"))
    for name, before, after in [
        ("predict", ["small.json"], ["-o", os.devnull]),
        ("evaluate", ["small.json"], []),
        ("drift", ["small.json"], []),
        ("inspect", [], ["-t", "y"]),
        ("split", [], ["--stratify", "y", "-o", "parts"]),
    ]:
        if _is_wanted(bench, name):
            print_row([f"`{name}`", *_capped(bench, [[name, *before, rows, *after] for rows in CAPS]), "", ""])


def _is_wanted(bench: Bench, name: str) -> bool:
    return bench.only in (name, "every") if bench.only else name in USUAL


def _capped(bench: Bench, jobs: list[list[object]]) -> list[str]:
    """A number among a job's arguments stands for the table with so many rows."""
    small, large = (
        bench.time(mltool(*(bench.synthetic(one) if one in CAPS else one for one in job), "--memory", cap))
        for job, cap in zip(jobs, CAPS.values(), strict=True)
    )
    return [_cell(small), _cell(large), f"{large.seconds / small.seconds:.1f}x"]


def _cell(timing) -> str:
    return f"{timing.seconds:.1f} s, {timing.megabytes * 2**20 / 1e6:,.0f} MB"


def _loss(bench: Bench, model: str) -> str:
    metrics = bench.report("evaluate", model, bench.synthetic(100_000, 1))["metrics"]
    return next(f"{metrics[name]:.8g}" for name in LOSSES if name in metrics)
