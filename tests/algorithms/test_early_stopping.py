"""The early-stopping rule, against its definition on whole loss curves."""

import math

import numpy as np
import pytest

from mltool.algorithms.early_stopping import EarlyStopping

CURVES = (1 + np.random.default_rng(0).normal(-0.001, 0.003, (200, 30)).cumsum(axis=1)).round(3).tolist()


def best_and_last_step(rule, losses):
    steps = 0
    while steps < len(losses) and not rule.should_stop:
        rule.update(losses[steps])
        steps += 1
    return rule.best_step, steps


def by_definition(losses, stops):
    seen = next((losses[:end] for end in range(1, len(losses)) if stops(losses[:end])), losses)
    return np.argmin(seen) + 1, len(seen)


@pytest.mark.parametrize("growth", [0, 0.5])
def test_it_stops_once_the_best_step_is_older_than_the_patience(growth):
    def stops(seen):
        best = np.argmin(seen) + 1
        return len(seen) - best >= max(3, growth * best)

    for losses in CURVES:
        assert best_and_last_step(EarlyStopping(3, patience_growth=growth), losses) == by_definition(losses, stops)


def test_with_a_tolerance_only_clearly_worse_steps_count():
    for losses in CURVES:
        expected = by_definition(losses, lambda seen: min(seen[-3:]) > min(seen) + 0.002 * min(seen))
        assert best_and_last_step(EarlyStopping(3, tolerance=0.002), losses) == expected


@pytest.mark.parametrize("delta", [{"min_delta": 0.1}, {"relative_min_delta": 0.02}])
def test_a_gain_below_the_min_delta_is_no_improvement(delta):
    assert best_and_last_step(EarlyStopping(2, **delta), [9, 5, 4.98, 4.96, 1]) == (2, 4)


def test_a_slow_start_is_waited_out():
    losses = [1, 0.9999, 0.999, 0.99, 0.5]
    assert best_and_last_step(EarlyStopping(2, min_delta=0.1), losses) == (1, 3)
    assert best_and_last_step(EarlyStopping(2, min_delta=0.1, allows_slow_start=True), losses) == (5, 5)


@pytest.mark.parametrize("loss", [0.25, math.inf])
def test_the_tie_break_decides_between_equal_losses(loss):
    rule = EarlyStopping(5)
    assert [rule.update(loss, tie_break) for tie_break in (3, 2, 2.5, 1)] == [True, True, False, True]
