"""What every searcher in the registry must do."""

import json
from typing import get_type_hints

import numpy as np
import pytest

from mltool.algorithms.registry import load
from mltool.algorithms.search.loop import GenerationBudget
from mltool.interfaces.search_space import SearchSpace, joined_spaces
from mltool.interfaces.searcher import Searcher
from mltool.modelfile.codec import from_plain, to_plain
from tests.algorithms.search.problems import SEARCHERS, Function, best_value, reals, search

SPACES = {
    "reals": reals(5),
    "bits": SearchSpace.of_bits(24),
    "integers": SearchSpace(np.full(5, 30), np.zeros(5, bool)),
    "permutation": SearchSpace.of_permutation(9),
    "mixed": joined_spaces(
        [reals(2), SearchSpace.of_permutation(4), SearchSpace(np.array([5, 9]), np.array([True, False]))]
    ),
}
every_space = pytest.mark.parametrize(
    ("name", "kind"),
    [(name, kind) for name in SEARCHERS for kind in SPACES if not load(name, Searcher)().objection(SPACES[kind])],
)


def distance_to_a_point(space):
    goal = space.decode(np.random.default_rng(9).random((1, space.width)))
    return Function(space, lambda x: (np.abs(x - goal) / np.maximum(space.cardinalities, 1)).sum(axis=1))


@every_space
def test_it_stays_in_the_space_and_the_budget_and_beats_random_search(name, kind):
    space, objective = SPACES[kind], distance_to_a_point(SPACES[kind])
    found = best_value(name, objective, 2501)
    asked = np.concatenate(objective.asked)
    assert len(asked) <= 2501
    assert 0 <= asked.min() <= asked.max() <= 1
    assert found < objective._values(space.decode(np.random.default_rng(0).random((2501, space.width)))).min() * 0.6


@every_space
def test_a_saved_state_goes_on_exactly_as_the_original(name, kind):
    space, started = SPACES[kind], search(name, distance_to_a_point(SPACES[kind]), 300)
    started.finish()
    searcher, state = started.searcher, started.progress.state
    saved = json.dumps(to_plain(state), allow_nan=False)
    restored = from_plain(json.loads(saved), get_type_hints(searcher.start)["return"])
    followers = []
    for one in (state, restored):
        points, waiting = searcher.ask(space, one, np.random.default_rng(1))
        scored, _ = distance_to_a_point(space).evaluate(points, GenerationBudget(0, len(points), np.inf))
        followers.append(to_plain([points, searcher.tell(space, waiting, scored)]))
    assert followers[0] == followers[1]
    assert json.dumps(to_plain(state)) == saved


@pytest.mark.parametrize("name", SEARCHERS)
def test_the_seed_alone_decides(name):
    objectives = [distance_to_a_point(SPACES["integers"]) for _ in range(3)]
    for objective, seed in zip(objectives, (1, 1, 2), strict=True):
        search(name, objective, 200, seed).finish()
    first, again, other = (np.concatenate(objective.asked).tolist() for objective in objectives)
    assert first == again != other


@pytest.mark.parametrize("name", SEARCHERS)
def test_feasible_points_come_first_and_undefined_ones_last(name):
    def violations(x):
        return np.where(x[:, 0] > 25, np.inf, np.maximum(0, 40 - x[:, 0] - x[:, 1]))

    def values(x):
        return np.where(x[:, 0] > 25, np.inf, x[:, 0] + 2 * x[:, 1])

    space = SearchSpace(np.full(2, 30), np.zeros(2, bool))
    assert best_value(name, Function(space, values, violations), 3000) == 25 + 2 * 15


@pytest.mark.parametrize("name", SEARCHERS)
@pytest.mark.parametrize("population", [4, None])
def test_degenerate_problems(name, population):
    one_point = SearchSpace(np.ones(1, np.int64), np.ones(1, bool))
    assert best_value(name, Function(one_point, lambda x: x + 7), 200, population=population) == 7
    nowhere = Function(SearchSpace.of_bits(3), lambda x: x[:, 0] + np.inf, lambda x: x[:, 0] + np.inf)
    assert best_value(name, nowhere, 200, population=population) == np.inf
    assert best_value(name, Function(SearchSpace.of_bits(2), lambda x: x[:, 0] * -1e308), 200) == -1e308
