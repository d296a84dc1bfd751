"""The agents on random mazes, against breadth-first search and each other, and on the cliff walk."""

import statistics

import mltool as library
from benchmarks.harness import ROOT, Bench, print_header, print_row
from tests.mazes import random_maze, shortest_steps

AGENTS = ["value-iteration", "q-learning", "sarsa"]
SIZES = {15: 20, 31: 10, 51: 4}  # The side of a maze, and how many of them.


def run(bench: Bench) -> None:
    print_header(["mazes", "agent", "shortest path found", "with slip 0.2: worst cost over the best"])
    for side, count in SIZES.items():
        mazes = [random_maze(side, seed) for seed in range(count)]
        best: list[float] = []
        for agent in AGENTS:
            plain, slippery = ([_report(bench, maze, agent, slip) for maze in mazes] for slip in (0, 0.2))
            found = sum(report["steps"] == shortest_steps(maze) for report, maze in zip(plain, mazes, strict=True))
            returns = [report["return"] or -float("inf") for report in slippery]
            best = best or returns
            worst = max(ours / exact for ours, exact in zip(returns, best, strict=True))
            print_row([f"{side} x {side}", agent, f"{found} of {count}", f"{worst:.4f}"])

    print()
    print_header(["cliff walk, 10 seeds", "steps", "reward of an episode while exploring"])
    for agent in AGENTS[1:]:
        reports = [library.policy(ROOT / "sample_data" / "cliff.txt", agent, seed=seed).report for seed in range(10)]
        online = statistics.mean(point["reward"] for report in reports for point in report["curve"][-10:])
        print_row([agent, " or ".join(map(str, sorted({report["steps"] for report in reports}))), f"{online:.1f}"])


def _report(bench: Bench, maze: str, agent: str, slip: float) -> dict:
    (path := bench.work / "maze.txt").write_text(maze)
    return library.policy(path, agent, slip=slip).report
