"""What every itemset miner in the registry must do."""

import copy

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mltool.algorithms.registry import REGISTRY, load
from mltool.algorithms.rules.fastest import fastest_miner
from mltool.algorithms.rules.miner import Miner, TooManyResults, VerticalBaskets
from mltool.interfaces.algorithm import Algorithm
from mltool.runtime.run import Run
from tests.baskets import as_baskets, as_sets, brute_itemsets

MINERS = [name for name in REGISTRY if issubclass(load(name, Algorithm), Miner)]
every_miner = pytest.mark.parametrize("name", MINERS)


def mined(name, lists, min_count, max_length=None, limit=None, threads=1):
    search = VerticalBaskets(as_baskets(lists)).search(min_count, max_length, limit)
    return load(name, Miner)().itemsets(search, Run(threads=threads))


def counts_of(itemsets):
    sets = as_sets(itemsets.contents(np.arange(1, len(itemsets) + 1, dtype=np.int32)))
    assert len(set(sets)) == len(sets)
    return dict(zip(sets, itemsets.tree.counts[1:].tolist(), strict=True))


def skewed(baskets, items, size, seed=0):
    return (np.random.default_rng(seed).random((baskets, size)) ** 2 * items).astype(int).tolist()


@every_miner
@given(st.lists(st.lists(st.integers(0, 8), max_size=9), min_size=1, max_size=30), st.integers(1, 5), st.integers(0, 4))
def test_agrees_with_brute_force(name, lists, min_count, max_length):
    assert counts_of(mined(name, lists, min_count, max_length or None)) == brute_itemsets(lists, min_count, max_length)


@every_miner
@pytest.mark.parametrize(("baskets", "items", "size", "min_count"), [(4000, 300, 5, 2), (300, 12, 9, 5)])
def test_sparse_and_dense_baskets_past_one_machine_word(name, baskets, items, size, min_count):
    lists = skewed(baskets, items, size)
    assert counts_of(mined(name, lists, min_count)) == brute_itemsets(lists, min_count)


@every_miner
def test_more_items_than_baskets(name):
    lists = skewed(70, 150, 40)
    assert counts_of(mined(name, lists, 5, 3)) == brute_itemsets(lists, 5, 3)


@every_miner
def test_the_same_arrays_as_any_miner_on_any_threads(name):
    lists = skewed(8000, 500, 12)
    np.testing.assert_equal(mined(name, lists, 3, threads=3).tree, mined(MINERS[0], lists, 3).tree)


@every_miner
def test_inputs_are_untouched(name):
    search = VerticalBaskets(as_baskets(skewed(200, 20, 6))).search(3)
    before = copy.deepcopy(search)
    load(name, Miner)().itemsets(search, Run())
    np.testing.assert_equal((search.arrays, search.members), (before.arrays, before.members))


@every_miner
def test_the_limit_is_exact(name):
    lists = [list(range(12))] * 2
    assert len(mined(name, lists, 2, limit=4095)) == 4095
    with pytest.raises(TooManyResults, match="limit of 4,094"):
        mined(name, lists, 2, limit=4094)


@every_miner
@pytest.mark.parametrize("min_count", [1, 2])
def test_an_explosion_stops_at_the_limit(name, min_count):
    with pytest.raises(TooManyResults, match="min_support"):
        mined(name, [list(range(200))] * 300, min_count, limit=50_000, threads=2)


@given(st.lists(st.lists(st.integers(0, 6), max_size=7), min_size=1, max_size=20), st.integers(1, 3))
def test_closed_and_maximal_by_their_definitions(lists, min_count):
    itemsets = mined("eclat", lists, min_count)
    counts = counts_of(itemsets)
    not_closed = [any(own < other and counts[own] == counts[other] for other in counts) for own in counts]
    assert itemsets.absorbed(same_count=True, run=Run())[1:].tolist() == not_closed
    assert itemsets.absorbed(same_count=False, run=Run())[1:].tolist() == [
        any(own < other for other in counts) for own in counts
    ]


def test_fp_growth_is_the_default_only_where_long_baskets_repeat():
    def choice(lists):
        return fastest_miner(VerticalBaskets(as_baskets(lists)).search(2))

    assert choice(skewed(100, 60, 15) * 200) == "fp-growth"
    assert choice(skewed(20_000, 60, 15)) == choice(skewed(100, 60, 15)) == "eclat"
