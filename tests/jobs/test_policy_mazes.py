import gzip

import numpy as np
import pytest

from tests.helpers import SAMPLES, rows_of, write
from tests.mazes import random_maze, shortest_steps

AGENTS = ["value-iteration", "q-learning", "sarsa"]
MAZE = "S.#.\n.X#.\n...G\n"


def report(mltool, content, *options):
    return mltool("policy", write("maze.txt", content), "--json", *options).json


@pytest.mark.parametrize("seed", range(4))
def test_every_agent_finds_a_shortest_path_and_they_agree_on_ice(mltool, seed):
    maze = random_maze(11, seed)
    for agent in AGENTS:
        found = report(mltool, maze, "-a", agent)
        assert found["steps"] == -found["return"] == shortest_steps(maze)
        assert (found["path"][0], found["path"][-1]) == ([2, 2], [10, 10])
        assert (np.abs(np.diff(found["path"], axis=0)).sum(axis=1) == 1).all()
        assert all(maze.splitlines()[row - 1][column - 1] != "#" for row, column in found["path"])
    exact, *learned = (report(mltool, maze, "-a", agent, "--slip", 0.2)["return"] for agent in AGENTS)
    assert learned == pytest.approx([exact] * 2, rel=0.01)


def test_on_the_cliff_sarsa_walks_further_and_falls_less(mltool):
    bold, wary = (mltool("policy", SAMPLES / "cliff.txt", "-a", agent, "--json").json for agent in AGENTS[1:])
    bold_reward, wary_reward = (np.mean([point["reward"] for point in one["curve"][-10:]]) for one in (bold, wary))
    assert (bold["steps"], wary["steps"] >= 15) == (13, True)
    assert -60 < bold_reward < -35 < -28 < wary_reward


def test_rules_and_slips_by_hand(mltool):
    # A move succeeds four times in five, and otherwise meets a wall.
    assert report(mltool, "slip: 20%\nstep = -2\nGoal: 10\nS.G\n")["return"] == pytest.approx(10 - 2 * 2 / 0.8)
    # Half the slips fall into the hazard: v = 0.8 * -1 + 0.1 * (-1 + v) + 0.1 * (-5 + v).
    assert report(mltool, "hazard: -5\nSG\nX#\n", "--slip", 0.2)["return"] == pytest.approx(-1.4 / 0.8)


@pytest.mark.parametrize(
    "content",
    [
        b"\xef\xbb\xbf" + MAZE.replace("\n", "\r\n").encode(),
        MAZE.lower().rstrip(),
        "S #\n X#\n   G\n",
        "S . # .\n. X # .\n. . . G\n",
        "My first maze, by me\n\n    S.█.\n    .H█.  \n    ...G\n\n",
        "# a comment\n" + MAZE,
        gzip.compress(MAZE.encode(), mtime=0),
    ],
)
def test_other_ways_to_draw_it(mltool, content):
    found, clean = report(mltool, content), report(mltool, MAZE)
    assert (found["arrows"], found["path"]) == (clean["arrows"], clean["path"])


@pytest.mark.parametrize(
    ("content", "options", "code", "message"),
    [
        ("S#G\n", [], 3, "no path leads from the start to a goal"),
        ("SXG\n", [], 3, "no path leads"),
        ("..G\n", [], 3, "needs one start, marked S, and has none"),
        ("S.G\nS..\n", [], 3, "and has 2"),
        ("S..\n", [], 3, "has no goal"),
        ("S..\n.?.\n..G\n", [], 3, "line 2: '?' is not part of a maze"),
        ("S..\n..\n..G\n", [], 3, "line 2 has 2 cells"),
        ("slop: 0.1\nS.G\n", [], 3, "Did you mean 'slip'?"),
        ("slip 0.1\nS.G\n", [], 3, "line 1 is neither a row of the maze nor a rule"),
        ("step: 1\nS.G\n", [], 3, "step must be below 0"),
        (b"S..\n\xdb..\n..G\n", [], 3, "line 2 is not UTF-8"),
        pytest.param("S" + "." * 500_000 + "G", [], 3, "past the limit of 500,000 cells", id="huge"),
        (MAZE, ["--slip", "nan"], 2, "--slip"),
        (MAZE, ["--reward", "r"], 2, "is a maze"),
        (MAZE, ["-a", "boosting"], 2, "does another job"),
        (MAZE, ["-o", "maze.txt"], 2, "is also an input"),
    ],
)
def test_refusals(mltool, content, options, code, message):
    assert message in mltool("policy", write("maze.txt", content), *options, code=code).err


def test_too_few_episodes_get_a_warning(mltool):
    found = report(mltool, random_maze(15, 0), "-s", "episodes=1")
    assert (found["steps"], found["return"], found["path"], found["settled"]) == (None, None, [], False)
    assert "had not converged after 1 episode" in found["warnings"][0]


def test_the_report_and_the_saved_policy(mltool):
    shown = mltool("policy", write("maze.txt", MAZE), "-o", "policy.json").out
    assert "From the start: down 2, right 3." in shown
    assert "↓ ← █ ↓\n↓ X █ ↓\n→ → → G\n" in shown
    assert "S · █ ·\n↓ X █ ·\n→ → → G\n" in shown
    assert "episode (log scale)" in shown
    said = mltool("predict", "policy.json", write("ask.csv", "Column,row\n1,1\n4,3\n3,1\n9,9\n"))
    assert rows_of(said.out) == [
        ["row", "Column", "prediction", "value", "known"],
        ["1", "1", "down", "-5", "true"],
        ["3", "4", "", "0", "true"],
        ["1", "3", "", "", "false"],
        ["9", "9", "", "", "false"],
    ]
    assert "no action for 2 rows whose state is unknown, first at ask.csv, line 4" in said.err
