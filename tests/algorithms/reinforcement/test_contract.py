"""What every agent in the registry must do."""

import copy
import itertools

import numpy as np
import pytest

from mltool.algorithms.registry import REGISTRY, load
from mltool.algorithms.reinforcement.agent import Agent
from mltool.algorithms.reinforcement.mdp import Mdp, MdpTransitions
from mltool.algorithms.reinforcement.policy_evaluation import evaluate_policy
from mltool.modelfile.codec import to_plain
from mltool.runtime.run import Run

every_agent = pytest.mark.parametrize("name", [name for name in REGISTRY if REGISTRY[name].family == "reinforcement"])


def learn(name, mdp, **run):
    return load(name, Agent)().learn(mdp, Run(**run))


def random_moves(seed):
    """Four states and an end. Some actions are never tried in some states."""
    random = np.random.default_rng(seed)
    states, actions = np.append(np.arange(4), random.integers(4, size=20)), random.integers(3, size=24)
    return MdpTransitions(
        states, actions, random.integers(5, size=24), random.normal(size=24), random.uniform(0.5, 2, 24)
    )


def solved(moves, actions, discount):
    """The value of each state under one policy, as a linear system."""
    probabilities, rewards = np.zeros((5, 5)), np.zeros(5)
    for state, action in enumerate(actions):
        made = moves.take((moves.states == state) & (moves.actions == action))
        probabilities[state] = np.bincount(made.successors, made.weights, 5) / made.weights.sum()
        rewards[state] = np.average(made.rewards, weights=made.weights)
    return np.linalg.solve(np.eye(5) - discount * probabilities, rewards)


@every_agent
@pytest.mark.parametrize("seed", range(12))
def test_no_policy_is_better(name, seed):
    moves, starts, discount = random_moves(seed), np.array([1.0, 1, 1, 1, 0]), [0.0, 0.5, 0.9][seed % 3]
    tried = [set(moves.actions[moves.states == state]) for state in range(4)]
    best = np.max([solved(moves, actions, discount) for actions in itertools.product(*tried)], axis=0)
    mdp = Mdp.of(moves, starts, discount)
    learned = learn(name, mdp)
    choices = mdp.greedy_choices(learned.values)
    ours = solved(moves, actions := mdp.actions[choices[:4]], discount)
    assert learned.settled
    assert choices[4] == -1
    assert all(action in allowed for action, allowed in zip(actions, tried, strict=True))
    np.testing.assert_allclose(ours, best, atol=1e-8 if name == "value-iteration" else 0.1)
    assert evaluate_policy(mdp, choices, Run()).expected_return == pytest.approx(ours[:4].mean())
    if name != "sarsa":  # Whose values count its random moves.
        np.testing.assert_allclose(mdp.state_values(learned.values), best, atol=0.2)


@every_agent
def test_it_is_repeatable_and_leaves_the_world_alone(name):
    mdp = Mdp.of(random_moves(0), np.array([1.0, 0, 0, 0, 0]), 0.9)
    before = copy.deepcopy(mdp)
    assert to_plain(learn(name, mdp, seed=3)) == to_plain(learn(name, mdp, seed=3, threads=3))
    assert to_plain(mdp) == to_plain(before)


@every_agent
@pytest.mark.parametrize("reward", [0.0, -1e90, 1e-90])
def test_one_state_that_never_ends(name, reward):
    zero = np.zeros(1, np.int64)
    learned = learn(name, Mdp.of(MdpTransitions(zero, zero, zero, np.array([reward]), np.ones(1)), np.ones(1), 0.9))
    assert learned.settled
    np.testing.assert_allclose(learned.values, [10 * reward], rtol=1e-6)


@every_agent
def test_it_stops_on_time_with_what_it_has(name):
    learned = learn(name, Mdp.of(random_moves(0), np.array([1.0, 0, 0, 0, 0]), 0.99), deadline=0)
    assert (learned.settled, len(learned.curve) > 0, np.isfinite(learned.values).all()) == (False, True, True)
