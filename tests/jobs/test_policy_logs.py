from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import mltool as library
from tests.helpers import SAMPLES, rows_of, write

HEADER = "state,action,reward,next_state,done\n"
# Waiting pays 0.5 * 10 in the end, against 3 at once. Nobody waited once it was ripe.
ROWS = "green,pick,3,sold,1\ngreen,wait,0,ripe,0\nripe,pick,10,sold,1\n"


def report(mltool, content, *options):
    return mltool("policy", write("log.csv", content), "--json", "-s", "discount=0.5", *options).json


def advice(found):
    return {row["state"]: (row["action"], round(row["value"], 6), row["evidence"]) for row in found["policy"]}


@pytest.mark.parametrize("agent", ["value-iteration", "q-learning", "sarsa"])
def test_a_worked_case(mltool, agent):
    found = report(mltool, HEADER + ROWS, "-a", agent)
    assert advice(found) == {"green": ("wait", 5, 1), "ripe": ("pick", 10, 1)}
    assert (found["return"], found["logged_return"], found["warnings"]) == (5, 4, [])
    assert (found["path"], found["steps"]) == (["green", "ripe", "sold"], 2)
    assert (found["policy"][0]["runner_up"], found["policy"][0]["margin"]) == ("pick", 2)


@pytest.mark.parametrize("agent", ["value-iteration", "q-learning", "sarsa"])
def test_an_untried_action_is_never_advised_however_bad_the_others(mltool, agent):
    found = report(mltool, HEADER + "a,left,-9,b,0\nb,right,-9,a,0\n", "-a", agent)
    assert advice(found) == {"a": ("left", -18, 1), "b": ("right", -18, 1)}


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("Orchard\n\nState;Action;Reward;Next State;Done\n" + ROWS.replace(",", ";").replace("3", "3,0"), []),
        (HEADER + "green,pick,$3,sold,TRUE\ngreen ,wait,$0,Ripe,\nripe,pick,$10,,yes\nripe,,,,\n", []),
        ("s,a,r,next\ngreen,pick,3,\ngreen,wait,0,ripe\nripe,pick,10,sold\n", []),
        (HEADER + "green,pick,3,ripe,1\ngreen,wait,0,ripe,0\nripe,pick,10,green,1\n", []),
        (ROWS, ["--no-header"]),
        ("x,y,z,u,v\n" + ROWS, ["--state=x", "--action=y", "--reward=z", "--next-state=u", "--done=v"]),
        (HEADER + ROWS + "green,pick,99,sold,1\n", ["--where", "reward<50"]),
    ],
)
def test_other_ways_to_log_it(mltool, content, options):
    assert advice(report(mltool, content, *options)) == {"green": ("wait", 5, 1), "ripe": ("pick", 10, 1)}


def test_a_rarely_tried_action_is_flagged_and_can_be_left_out(mltool):
    rewards = [1, 2, 3, 4, 5, 6]
    log = HEADER + "".join(f"s,usual,{reward},,1\n" for reward in rewards) + "s,rare,9,,1\n"
    found = report(mltool, log)
    assert advice(found) == {"s": ("rare", 9, 1)}
    assert "Try --min-count 5" in found["warnings"][0]
    for least in (5, 50):
        [row] = report(mltool, log, "--min-count", least)["policy"]
        assert (row["action"], row["evidence"], row["visits"]) == ("usual", 6, 7)
        assert row["standard_error"] == pytest.approx(np.std(rewards, ddof=1) / 6**0.5)


def test_the_unknown_is_no_way_out_of_costs(mltool):
    log = HEADER + "a,walk,-1,b,0\nb,walk,-0.5,home,1\na,jump,-1,fog,0\n"
    found = report(mltool, log, "-o", "policy.json")
    assert advice(found)["a"][0] == "walk"
    assert "'fog'" in found["warnings"][0]
    said = rows_of(mltool("predict", "policy.json", write("ask.csv", "state\nA\nfog\nhome\n")).out)
    assert said[1:] == [
        ["A", "walk", "-1.25", "1", "true"],
        ["fog", "", "", "", "false"],
        ["home", "", "0", "0", "true"],
    ]
    assert mltool("predict", "policy.json", "ask.csv", "--strict", code=3).out == ""
    mltool("policy", "log.csv", "--strict", "-o", "strict.json", code=3)
    assert not Path("strict.json").exists()


def test_a_likely_done_column_is_not_passed_over_in_silence(mltool):
    assert "name it with --done" in report(mltool, HEADER.replace("done", "episode_end") + ROWS)["warnings"][0]


def test_a_state_of_two_columns(mltool):
    log = "x,y,action,reward,x2,y2\n1,a,go,1,1.0,b\n1,b,stay,2,2,a\n2,a,run,4,,\n"
    found = report(mltool, log, "--state", "x,y", "--next-state", "x2,y2", "-o", "policy.json")
    assert advice(found) == {"1, a": ("go", 3, 1), "1, b": ("stay", 4, 1), "2, a": ("run", 4, 1)}
    write("ask.csv", "id,y,x\n7,b,1\n8,b,2\n9,a,\n")
    said = rows_of(mltool("predict", "policy.json", "ask.csv", "--keep", "id", "--as", "do").out)
    assert [row[:2] for row in said] == [["id", "do"], ["7", "stay"], ["8", ""], ["9", ""]]


@pytest.mark.parametrize(
    ("content", "options", "code", "message"),
    [
        ("", [], 3, "empty"),
        (HEADER, [], 3, "no row with a state, an action and a reward"),
        (HEADER.replace("reward", "gain") + ROWS, [], 3, "no reward column. Name one with --reward"),
        (HEADER + "a,go,much,b,1\n", [], 3, "rewards are numbers"),
        (HEADER + ROWS + "ripe,pick,1,sold,perhaps\n", [], 3, "line 5: 'perhaps' in column 'done' is neither"),
        (HEADER + ROWS, ["-s", "discount=1"], 2, "a log needs a discount below 1"),
        (HEADER + ROWS, ["--next-state", "state"], 2, "no column can have two roles"),
        (HEADER + ROWS, ["--slip", 0.1], 2, "--slip is for a maze"),
    ],
)
def test_refusals(mltool, content, options, code, message):
    assert message in mltool("policy", write("log.csv", content), *options, code=code).err


def test_the_sample_gives_the_offers_that_made_it(mltool):
    quiet = mltool("policy", SAMPLES / "offers.csv", "-o", "policy.json", "--quiet")
    assert (quiet.out, quiet.err) == ("", "")
    ask = pd.DataFrame({"state": ["lapsed", "occasional", "regular", "loyal"]}, index=[4, 3, 2, 1])
    said = library.Policy.load("policy.json").predict(ask)
    assert said.prediction.to_dict() == {4: "voucher", 3: "voucher", 2: "newsletter", 1: "nothing"}
    pd.testing.assert_frame_equal(library.policy(pd.read_csv(SAMPLES / "offers.csv")).predict(ask), said)
    assert mltool("inspect", "policy.json", "--json").json["details"]["states"] == 4
    assert (
        "takes --keep and --as"
        in mltool("predict", "policy.json", SAMPLES / "offers.csv", "--probabilities", code=2).err
    )


def test_whole_numbers_from_python():
    log = pd.DataFrame(
        {"state": [0, 1], "action": [7, 8], "reward": 1.0, "next_state": [1, None], "done": [False, True]}
    )
    assert library.policy(log).predict(log).prediction.tolist() == [7, 8]
