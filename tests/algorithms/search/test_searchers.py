"""Each method against known optima, and on what sets it apart from the others."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from mltool.algorithms.search.genetic import GeneticAlgorithm
from mltool.algorithms.search.pareto import pareto_front, pareto_ranks
from mltool.interfaces.search_space import SearchSpace
from mltool.interfaces.searcher import Population
from tests.algorithms.search.problems import Function, best_value, reals, search


def shifted(width, function):
    return Function(reals(width), lambda x: function(10 * x - np.linspace(3, 6, width)))


def sphere(z):
    return (z**2).sum(axis=1)


@pytest.mark.parametrize(
    ("name", "settings", "reached"),
    [
        ("de", {}, 1e-12), ("de", {"strategy": "rand", "weight": 0.6, "crossover_rate": 0.9, "population": 30}, 1e-6),
        ("de", {"strategy": "best"}, 1e-9), ("cma-es", {}, 1e-20), ("pso", {}, 1e-6),
        ("pso", {"topology": "global"}, 1e-7), ("bees", {}, 1e-6), ("ga", {}, 1e-3), ("nsga2", {}, 1e-3),
    ],
)  # fmt: skip
def test_sphere(name, settings, reached):
    assert best_value(name, shifted(4, sphere), 8000, **settings) < reached


def test_de_solves_rastrigin():
    assert best_value("de", shifted(10, lambda z: sphere(z) + (10 - 10 * np.cos(2 * np.pi * z)).sum(1)), 30_000) < 1e-9


def test_cma_es_learns_a_rotated_narrow_valley():
    rotation = np.linalg.qr(np.random.default_rng(0).normal(size=(10, 10)))[0]
    # Hansen's own code takes about 4,300 evaluations on this ellipsoid.
    assert best_value("cma-es", shifted(10, lambda z: sphere(z @ rotation * np.logspace(0, 3, 10))), 5500) < 1e-8


def test_cma_es_restarts_with_twice_the_population():
    objective = shifted(2, sphere)
    assert search("cma-es", objective, 50_000).finish().reason == "converged"
    assert list(dict.fromkeys(map(len, objective.asked))) == [6, 12, 24]


@pytest.mark.parametrize(
    "settings",
    [{"selection": "roulette"}, {"selection": "rank"}, {"tournament_size": 5}, {"crossover": "one-point"},
     {"crossover": "two-point"}, {"crossover": "uniform", "elitism": 1}],
)  # fmt: skip
def test_the_classic_operators_solve_onemax_and_sort_a_permutation(settings):
    assert best_value("ga", Function(SearchSpace.of_bits(30), lambda x: -x.sum(axis=1)), 4000, **settings) == -30
    sorting = Function(SearchSpace.of_permutation(8), lambda x: sphere(x - np.arange(8)))
    assert best_value("ga", sorting, 3000, **settings) == 0


def test_crossover_and_mutation_do_what_their_settings_say():
    space, random = SearchSpace.of_bits(50), np.random.default_rng(0)

    def children(**settings):
        return space.decode(GeneticAlgorithm(**settings).breed(space, np.zeros((400, 50)), np.ones((400, 50)), random))

    def cuts(scheme):
        return np.abs(np.diff(children(crossover=scheme, crossover_rate=1, mutation_rate=0))).sum(axis=1)

    assert set(cuts("one-point")) == {1}
    assert cuts("two-point").max() == 2
    assert cuts("uniform").mean() == pytest.approx(24.5, abs=1)
    assert children(crossover_rate=0, mutation_rate=0.1).mean() == pytest.approx(0.1, abs=0.01)


def test_only_the_elite_outlive_their_children():
    parents = Population(np.linspace(0, 0.4, 5)[:, None], np.arange(5.0)[:, None], np.zeros(5))
    children = Population(parents.points + 0.5, parents.values + 10, parents.violations)
    for elitism, expected in [(0, [10, 11, 12, 13, 14]), (2, [0, 1, 10, 11, 12]), (None, [0, 1, 2, 3, 4])]:
        assert GeneticAlgorithm(elitism=elitism).tell(reals(1), parents, children).values[:, 0].tolist() == expected


@pytest.mark.parametrize("shape", [np.sqrt, np.square], ids=["zdt1", "zdt2"])
def test_nsga2_covers_the_zdt_front(shape):
    def zdt(x):
        g = 1 + 9 * x[:, 1:].mean(axis=1)
        return np.column_stack([x[:, 0], g * (1 - shape(x[:, 0] / g))])

    found = search("nsga2", Function(reals(30), zdt), 25_000).finish().progress.best.values
    first = np.linspace(0, 1, 200)
    distances = np.linalg.norm(np.column_stack([first, 1 - shape(first)])[:, None] - found, axis=2).min(axis=1)
    assert distances.mean() < 0.005


@given(arrays(float, st.tuples(st.integers(1, 25), st.just(4)), elements=st.integers(0, 5)))
def test_the_front_is_what_no_point_dominates(table):
    values, violations = table[:, :3], np.maximum(table[:, 3] - 3, 0)
    allowed = {tuple(row) for row in values[violations == violations.min()]}
    expected = {a for a in allowed if not any(b != a and all(np.less_equal(b, a)) for b in allowed)}
    scored = Population(table, values, violations)
    assert sorted(map(tuple, pareto_front(scored, 100).values)) == sorted(expected)
    assert set(pareto_ranks(scored)) == set(range(pareto_ranks(scored).max() + 1))
