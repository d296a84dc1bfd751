from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import fisher_exact

from mltool.algorithms.rules import rules as rules_module
from mltool.algorithms.rules.eclat import Eclat
from mltool.algorithms.rules.miner import TooManyResults, VerticalBaskets
from mltool.algorithms.rules.recommender import SUGGESTIONS, Recommender, SavedRules
from mltool.algorithms.rules.rules import RuleCriteria, find_rules
from mltool.runtime.run import Run
from tests.baskets import as_baskets, as_sets, brute_itemsets, brute_rules, subsets

small_baskets = st.lists(st.lists(st.integers(0, 6), max_size=7), min_size=1, max_size=20)


def found(lists, min_count, **criteria):
    itemsets = Eclat().itemsets(VerticalBaskets(as_baskets(lists)).search(min_count), Run())
    return find_rules(itemsets, RuleCriteria(**criteria), Run())


def sides(rules):
    return list(zip(as_sets(rules.side(0)), as_sets(rules.side(1)), strict=True))


@given(small_baskets, st.integers(1, 3), st.integers(0, 10), st.sampled_from([0, 10, 12]), st.integers(1, 4))
def test_rules_and_measures_agree_with_brute_force(lists, min_count, confidence, lift, longest):
    total, expected = len(lists), {}
    for rule, (left, right, both) in brute_rules(brute_itemsets(lists, min_count), longest).items():
        if 10 * both >= confidence * left and 10 * both * total >= lift * left * right:
            conviction = (1 - right / total) / (1 - both / left) if both < left else np.inf
            leverage = both / total - left * right / total**2
            expected[rule] = [both, both / total, both / left, both * total / left / right, leverage, conviction]
    rules = found(lists, min_count, min_confidence=confidence / 10, min_lift=lift / 10, max_consequent=longest)
    assert len(rules) == len(expected)
    measures = np.array(list(rules.measures().values())[:6]).T
    np.testing.assert_allclose(measures, np.reshape([expected[rule] for rule in sides(rules)], (-1, 6)), atol=1e-12)


@given(small_baskets, st.integers(1, 2))
def test_pruning_keeps_rules_that_beat_all_shorter_ones(lists, longest):
    every = brute_rules(brute_itemsets(lists, 1), longest)
    confidence = {rule: Fraction(both, left) for rule, (left, _, both) in every.items()}
    expected = {
        (left, right)
        for left, right in every
        if all(confidence[part, right] < confidence[left, right] for part in subsets(left) if part != left)
    }
    assert set(sides(found(lists, 1, prune=True, max_consequent=longest))) == expected


@given(small_baskets)
def test_item_filters(lists):
    rules = found(lists, 1, antecedents=np.array([0, 1]), consequents=np.array([2]), max_consequent=2)
    every = brute_rules(brute_itemsets(lists, 1), 2)
    assert set(sides(rules)) == {(left, right) for left, right in every if left & {0, 1} and 2 in right}


def test_p_values_are_fishers_times_the_rules_tried():
    random = np.random.default_rng(0)
    held = random.random((3000, 5)) < 0.15 + np.outer(random.random(3000) < 0.3, [0, 0.05, 0.1, 0.3, 0.5])
    rules = found([np.flatnonzero(row).tolist() for row in held], 20)
    assert rules.tried == 5 * len(rules.itemsets)
    counts = rules.itemsets.tree.counts[rules.nodes].tolist()
    tables = [[[both, left - both], [right - both, 3000 - left - right + both]] for left, right, both in counts]
    expected = [min(1, rules.tried * fisher_exact(table, "greater").pvalue) for table in tables]
    assert min(expected) < 1e-12 and max(expected) == 1
    np.testing.assert_allclose(rules.p_values, expected, rtol=1e-8)


def test_independent_items_do_not_beat_chance_even_where_few_pairs_are_frequent():
    rules = found(np.random.default_rng(0).integers(3000, size=(10_000, 2)).tolist(), 2)
    assert len(rules) > 10 and rules.lifts.min() > 50
    assert rules.p_values.min() > 0.05


@given(small_baskets, st.integers(1, 12))
def test_the_best_few_are_the_head_of_the_whole_list(lists, most):
    rules = found(lists, 1)
    assert rules.best(None).lifts.tolist() == sorted(rules.lifts, reverse=True)
    assert sides(rules.best(most)) == sides(rules.best(None))[:most]


def test_too_many_rules(monkeypatch):
    monkeypatch.setattr(rules_module, "MAX_RULES", 100)
    with pytest.raises(TooManyResults, match="limit of 100"):
        found([list(range(8))], 1)


@given(st.lists(st.lists(st.integers(0, 8), max_size=5), min_size=1, max_size=20), small_baskets, st.integers(1, 2))
def test_recommendations_agree_with_trying_every_rule(lists, new, longest):
    rules = found(lists, 1, max_consequent=longest)
    saved = SavedRules.of(rules)
    ranked = sorted(enumerate(sides(rules)), key=lambda rule: (-saved.confidences[rule[0]], -saved.lifts[rule[0]]))
    items, reasons = Recommender(saved, np.arange(9, dtype=np.int32)).suggest(as_baskets(new).contents)
    for basket, suggested, reason in zip(map(set, new), items.tolist(), reasons, strict=True):
        usable = [(rule, right) for rule, (left, right) in ranked if left <= basket and saved.lifts[rule] >= 1]
        offers = [(item, rule) for rule, right in usable for item in sorted(right - basket)]
        assert suggested == [*dict.fromkeys(item for item, _ in offers), *[-1] * SUGGESTIONS][:SUGGESTIONS]
        assert reason == (offers[0][1] if offers else -1)
