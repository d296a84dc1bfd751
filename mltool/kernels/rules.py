"""Rules from a tree of itemsets, and recommendations from rules.

A rule is three nodes: its antecedent, its consequent, and the two together.
"""

import math

import numpy as np

from .itemset_tree import LONGEST, child, new_path, trace, without

PRECISION = 1e-10


def single(tree: tuple, path: np.ndarray, step: int) -> int:
    return child(tree, 0, int(tree[1][int(path[step])]))


# pythran export confident_rules((int32[], int32[], int32[], int32[]), int, int, float, int)
def confident_rules(tree: tuple, first: int, last: int, min_confidence: float, max_consequent: int) -> np.ndarray:
    """The rules of these itemsets, one after another. A consequent that fails is not extended: it would fail again."""
    counts, path, steps = tree[2], new_path(), np.zeros(LONGEST + 1, np.int64)
    found = []
    for node in range(first, last):
        size = trace(tree, node, path)
        moved, depth, step = 0, 0, 0  # `moved` has a bit for each item of the consequent.
        while step < size or depth:
            if step == size:
                depth -= 1
                moved, step = moved - (1 << int(steps[depth])), int(steps[depth])
            else:
                trial = moved + (1 << step)
                antecedent = without(tree, path, trial)
                if antecedent and float(counts[node]) / float(counts[antecedent]) >= min_confidence:
                    found.append(antecedent)
                    found.append(without(tree, path, (1 << size) - 1 - trial) if depth else single(tree, path, step))
                    found.append(node)
                    if depth + 1 < max_consequent:
                        moved, steps[depth], depth = trial, step, depth + 1
            step += 1
    return np.array(found, np.int32)


def does_as_well(tree: tuple, path: np.ndarray, dropped: int, moved: int, count: int, given: int) -> bool:
    """Whether the rule less the `dropped` items of its antecedent has a confidence of `count / given` or more."""
    counts, antecedent = tree[2], without(tree, path, dropped + moved)
    return antecedent > 0 and int(counts[without(tree, path, dropped)]) * given >= count * int(counts[antecedent])


def has_simpler_equal(tree: tuple, path: np.ndarray, size: int, moved: int, count: int, given: int) -> bool:
    kept = (1 << size) - 1 - moved
    for step in range(size):  # Nearly always, dropping one item shows it.
        if (kept >> step) & 1 and does_as_well(tree, path, 1 << step, moved, count, given):
            return True
    dropped = kept
    while dropped:
        if does_as_well(tree, path, dropped, moved, count, given):
            return True
        dropped = (dropped - 1) & kept
    return False


# pythran export mark_redundant((int32[], int32[], int32[], int32[]), int32[:,:] order(C), bool[])
def mark_redundant(tree: tuple, rules: np.ndarray, marks: np.ndarray) -> None:
    """Mark each rule whose consequent follows as surely from a part of its antecedent."""
    parents, items, counts, _ = tree
    path = new_path()
    for rule in range(len(rules)):
        antecedent, consequent, whole = int(rules[rule, 0]), int(rules[rule, 1]), int(rules[rule, 2])
        size, moved = trace(tree, whole, path), 0
        for step in range(size):
            if consequent and items[consequent] == items[int(path[step])]:
                moved, consequent = moved + (1 << step), int(parents[consequent])
        marks[rule] = has_simpler_equal(tree, path, size, moved, int(counts[whole]), int(counts[antecedent]))


def log_choose(log_factorials: np.ndarray, total: int, chosen: int) -> float:
    return float(log_factorials[total] - log_factorials[chosen] - log_factorials[total - chosen])


# pythran export fisher_tests(int32[:,:] order(C), float64[], float, float64[])
def fisher_tests(counts: np.ndarray, log_factorials: np.ndarray, tried: float, p_values: np.ndarray) -> None:
    """The chance that independent sides meet at least this often, times `tried`, and at most 1."""
    baskets = len(log_factorials) - 1
    for rule in range(len(counts)):
        left, right, both = int(counts[rule, 0]), int(counts[rule, 1]), int(counts[rule, 2])
        ways = log_choose(log_factorials, left, both) + log_choose(log_factorials, baskets - left, right - both)
        term = math.exp(ways - log_choose(log_factorials, baskets, right) + math.log(tried))
        total = term if both * baskets > left * right else 1.0
        while total < 1 and term > PRECISION * total:
            term *= float((left - both) * (right - both)) / float((both + 1) * (baskets - left - right + both + 1))
            total, both = total + term, both + 1
        p_values[rule] = min(total, 1.0)


def offer(best: np.ndarray, row: int, rule: int, suggested: np.ndarray) -> None:
    """Keep a row's rules in order, with only the best for each item."""
    place = 0
    while place < best.shape[1] - 1 and best[row, place] < len(suggested):
        if suggested[int(best[row, place])] == suggested[rule]:
            break
        place += 1
    if rule < best[row, place]:
        while place and best[row, place - 1] > rule:
            best[row, place] = best[row, place - 1]
            place -= 1
        best[row, place] = rule


# pythran export recommend((int64[], int32[]), (int64[], int64[], int32[]), (int64[], int32[], int32[]), int32[], int32[], int32[:,:] order(C))
def recommend(
    baskets: tuple, antecedents: tuple, by_item: tuple, suggested: np.ndarray, groups: np.ndarray, best: np.ndarray
) -> None:
    """Fill each basket's row of `best`, which starts as `len(suggested)`, with the first rules that apply.

    `by_item` lists each rule under one item of its antecedent, beside another that rules most baskets out at a
    glance. An item is not suggested beside one of its group.
    """
    starts, ids = baskets
    firsts, lasts, needed = antecedents
    edges, listed_rules, guards = by_item
    held, filled = np.zeros(len(groups), np.int32), np.zeros(len(groups), np.int32)
    for row in range(len(best)):
        for entry in range(int(starts[row]), int(starts[row + 1])):
            held[int(ids[entry])], filled[int(groups[int(ids[entry])])] = row + 1, row + 1
        for entry in range(int(starts[row]), int(starts[row + 1])):
            for listed in range(int(edges[int(ids[entry])]), int(edges[int(ids[entry]) + 1])):
                rule = int(listed_rules[listed])
                if rule > best[row, best.shape[1] - 1]:
                    break
                if held[int(guards[listed])] <= row:
                    continue
                need, end = int(firsts[rule]), int(lasts[rule])
                while need < end and held[int(needed[need])] > row:
                    need += 1
                if need == end and filled[int(groups[int(suggested[rule])])] <= row:
                    offer(best, row, rule, suggested)
