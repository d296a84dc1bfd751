from collections import Counter, defaultdict
from fractions import Fraction
from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest, fisher_exact, hypergeom, norm

from mltool.algorithms.rules import rules as rules_module
from mltool.algorithms.rules import strata as strata_module
from mltool.algorithms.rules.eclat import Eclat
from mltool.algorithms.rules.evidence import rule_scores
from mltool.algorithms.rules.miner import TooManyResults, VerticalBaskets
from mltool.algorithms.rules.recommender import SUGGESTIONS, Recommender, SavedRules
from mltool.algorithms.rules.rules import RuleCriteria, find_rules
from mltool.algorithms.rules.strata import SizeStrata
from mltool.runtime.run import Run
from tests.baskets import as_baskets, as_sets, brute_itemsets, brute_rules, independent_baskets, subsets

small_baskets = st.lists(st.lists(st.integers(0, 6), max_size=7), min_size=1, max_size=20)


def found(lists, min_count, **criteria):
    baskets = VerticalBaskets(as_baskets(lists))
    itemsets = Eclat().itemsets(baskets.search(min_count, criteria.get("max_length")), Run())
    return find_rules(itemsets, RuleCriteria(**criteria), Run(), SizeStrata(baskets))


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


def corrections(rules, lengths):
    """For each rule, the rules tried of its length, times the number of lengths."""
    sizes = list(map(len, rules.itemsets.levels()))
    return np.array([lengths * sizes[len(left)] * sizes[1] for left, _ in sides(rules)])


def test_p_values_of_a_table_are_fishers_with_a_correction_for_each_length():
    random = np.random.default_rng(0)
    held = random.random((3000, 5)) < 0.15 + np.outer(random.random(3000) < 0.3, [0, 0.05, 0.1, 0.3, 0.5])
    rules = found((held + 2 * np.arange(5)).tolist(), 20)
    assert rules.tried == 10 * len(rules.itemsets)
    counts = rules.itemsets.tree.counts[rules.nodes].tolist()
    tables = [[[both, left - both], [right - both, 3000 - left - right + both]] for left, right, both in counts]
    expected = np.minimum(corrections(rules, 5) * [fisher_exact(table, "greater").pvalue for table in tables], 1)
    assert min(expected) < 1e-12 and max(expected) == 1
    np.testing.assert_allclose(rules.p_values, expected, rtol=1e-8)


def by_size(baskets, size=len):
    strata = defaultdict(list)
    for basket in map(set, baskets):
        strata[size(basket)].append(basket)
    return strata


def holding(items, baskets):
    return sum(items <= basket for basket in baskets)


@given(small_baskets)
def test_expected_counts_agree_with_brute_force(lists):
    rules = found(lists, 1, max_consequent=2)
    baskets = by_size(lists)
    expected = np.zeros(len(rules))
    for rule, (left, right) in enumerate(sides(rules)):
        for size, same in baskets.items():
            if not holding(left, same):
                continue
            shorter = baskets.get(size - 1, [])
            weight = min(len(shorter) / len(same), 1)
            weights = [1 if left <= one else 1 - weight for one in same]
            weights += [0 if left <= one else weight for one in shorter]
            expected[rule] += holding(left, same) * np.average(
                [right <= one for one in same + shorter], weights=weights
            )
    strata = SizeStrata(VerticalBaskets(as_baskets(lists)))
    np.testing.assert_allclose(strata.expected_counts(rules.itemsets, rules.nodes, Run()), expected)


def test_expected_counts_are_near_those_of_swap_randomisation():
    random = np.random.default_rng(0)
    lists = independent_baskets(random.geometric(0.4, 4000).clip(max=12), items=60, skew=0.3)
    rules = found(lists, 1, max_length=2)
    expected = SizeStrata(VerticalBaskets(as_baskets(lists))).expected_counts(rules.itemsets, rules.nodes, Run())
    baskets = list(map(set, lists))
    for one, other in random.permuted(np.tile(np.arange(4000), (8, 1)), axis=1).reshape(-1, 2).tolist():
        shared = baskets[one] & baskets[other]
        traded = random.permutation(sorted(baskets[one] ^ baskets[other])).tolist()
        cut = len(baskets[one] - shared)
        baskets[one], baskets[other] = shared.union(traded[:cut]), shared.union(traded[cut:])
    swapped = Counter(pair for basket in baskets for pair in permutations(basket, 2))
    # Baskets of the very same size would give a third more.
    assert 1 <= expected.sum() / sum(swapped[*left, *right] for left, right in sides(rules)) < 1.12


def test_p_values_are_near_those_of_the_exact_conditional_test_and_no_lower(monkeypatch):
    monkeypatch.setattr(strata_module, "CELLS_PER_TASK", 100)
    lists = independent_baskets(np.random.default_rng(0).geometric(0.3, 2000).clip(max=12), items=25, skew=0.5)
    lists = [[*basket, 21] if 20 in basket and row % 2 else basket for row, basket in enumerate(lists)]
    rules = found(lists, 10, max_length=3, consequents=np.array([21]), antecedents=np.array([20]))
    exact = []
    for (left, right), both in zip(sides(rules), rules.measures()["count"], strict=True):
        chances = [1.0]
        for stratum in by_size(lists, lambda basket, left=left: len(basket - left)).values():
            margins = len(stratum), holding(left, stratum), holding(right, stratum)
            chances = np.convolve(chances, hypergeom.pmf(np.arange(margins[1] + 1), *margins))
        exact.append(chances[both:].sum())
    exact = np.minimum(corrections(rules, 2) * exact, 1)
    assert (rules.p_values >= exact).all()
    assert rules.p_values.min() < min(exact) ** 0.5 < 1e-3


def test_items_that_share_only_the_buyers_appetite_do_not_beat_chance():
    random = np.random.default_rng(0)
    weights = 1 / np.arange(1, 41) ** 1.5
    held = random.random((30_000, 40)) < np.outer(random.geometric(0.25, 30_000), weights / weights.sum())
    assert found([np.flatnonzero(row).tolist() for row in held], 300, max_length=3).p_values.min() > 0.05


@pytest.mark.parametrize("skew", [0, 1.2])
@pytest.mark.parametrize("sizes", [[4], [1, 1, 1, 1, 8], [2] * 19 + [20], range(1, 13), [0, 0, 2], [22, 28]], ids=str)
def test_independent_items_do_not_beat_chance_whatever_the_sizes(sizes, skew):
    lists = independent_baskets(np.resize(sizes, 6000), items=30, skew=skew)
    rules = found(lists, 5, max_length=3)
    assert len(rules) > 100 and rules.p_values.min() > 0.05


def test_a_planted_pair_alone_beats_chance_among_unequal_baskets():
    lists = independent_baskets([1, 1, 1, 1, 8] * 600, items=20)
    lists = [[*basket, 1] if 0 in basket and row % 2 else basket for row, basket in enumerate(lists)]
    assert {left | right for left, right in sides(found(lists, 5, max_length=2, beat_chance=True))} == {
        frozenset({0, 1})
    }


def test_a_pair_beats_chance_where_all_other_baskets_have_one_item():
    assert len(found([[0, 1]] * 20 + [[2], [3]] * 20, 5, beat_chance=True)) == 2


def test_scores_are_wilsons_lower_bounds_scaled_down_for_long_baskets():
    lists = [[0, 1]] * 3 + [[2, 3]] * 60 + [[2, 4]] * 40 + [list(range(5, 13))] * 10
    rules = found(lists, 3, max_length=2)
    scores = rule_scores(rules, SizeStrata(VerticalBaskets(as_baskets(lists))), Run())
    by_pair = {(*left, *right): score for (left, right), score in zip(sides(rules), scores, strict=True)}
    three, sixty, ten = (
        binomtest(*counts).proportion_ci(1 - 2 * norm.sf(3), "wilson").low for counts in [(3, 3), (60, 100), (10, 10)]
    )
    mean_size = np.mean(list(map(len, lists)))
    assert [by_pair[0, 1], by_pair[2, 3], by_pair[5, 6]] == pytest.approx([three, sixty, ten * mean_size / 8])
    assert by_pair[0, 1] < by_pair[2, 3]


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
    saved = SavedRules.of(rules, np.random.default_rng(0).integers(4, size=len(rules)) / 4)
    ranked = sorted(enumerate(sides(rules)), key=lambda rule: (-saved.scores[rule[0]], -saved.lifts[rule[0]]))
    items, reasons = Recommender(saved, np.arange(9, dtype=np.int32)).suggest(as_baskets(new).contents)
    for basket, suggested, reason in zip(map(set, new), items.tolist(), reasons, strict=True):
        usable = [(rule, right) for rule, (left, right) in ranked if left <= basket and saved.lifts[rule] >= 1]
        offers = [(item, rule) for rule, right in usable for item in sorted(right - basket)]
        assert suggested == [*dict.fromkeys(item for item, _ in offers), *[-1] * SUGGESTIONS][:SUGGESTIONS]
        assert reason == (offers[0][1] if offers else -1)
