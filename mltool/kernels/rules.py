"""Association rules from a tree of itemsets (see itemset_tree.py), and recommendations from rules.

A rule is three nodes: its antecedent, its consequent, and the two together.
"""

import math

import numpy as np

from .itemset_tree import MAX_PATH_LENGTH, find_child, find_subset, new_path, trace_path

TAIL_PRECISION = 1e-10


def single_item_node(tree: tuple, path: np.ndarray, step: int) -> int:
    """Return the node of the one item at this step of a path."""
    _, items, _, _ = tree
    return find_child(tree, 0, int(items[int(path[step])]))


# pythran export confident_rules((int32[], int32[], int32[], int32[]), int, int, float, int)
def confident_rules(tree: tuple, first: int, last: int, min_confidence: float, max_consequent: int) -> np.ndarray:
    """Return the confident rules of the itemsets from `first` to `last`, three nodes each, in a flat array.

    tree: the frequent itemsets.

    A consequent that fails is not extended: it would fail again.
    """
    _, _, counts, _ = tree
    path = new_path()
    steps = np.zeros(MAX_PATH_LENGTH + 1, np.int64)
    found = []
    for node in range(first, last):
        size = trace_path(tree, node, path)
        consequent_bits = 0
        depth = 0
        step = 0
        while step < size or depth:
            if step == size:
                depth -= 1
                consequent_bits = consequent_bits - (1 << int(steps[depth]))
                step = int(steps[depth])
            else:
                trial = consequent_bits + (1 << step)
                antecedent = find_subset(tree, path, trial)
                if antecedent and float(counts[node]) / float(counts[antecedent]) >= min_confidence:
                    found.append(antecedent)
                    found.append(
                        find_subset(tree, path, (1 << size) - 1 - trial)
                        if depth
                        else single_item_node(tree, path, step)
                    )
                    found.append(node)
                    if depth + 1 < max_consequent:
                        consequent_bits = trial
                        steps[depth] = step
                        depth = depth + 1
            step += 1
    return np.array(found, np.int32)


def does_as_well(
    tree: tuple, path: np.ndarray, dropped: int, consequent_bits: int, count: int, antecedent_count: int
) -> bool:
    """Return whether the rule, less the `dropped` items of its antecedent, is at least as confident as it was."""
    _, _, counts, _ = tree
    antecedent = find_subset(tree, path, dropped + consequent_bits)
    return antecedent > 0 and int(counts[find_subset(tree, path, dropped)]) * antecedent_count >= count * int(
        counts[antecedent]
    )


def is_redundant(
    tree: tuple, path: np.ndarray, size: int, consequent_bits: int, count: int, antecedent_count: int
) -> bool:
    """Return whether some part of the rule's antecedent gives its consequent with at least its confidence."""
    kept = (1 << size) - 1 - consequent_bits
    for step in range(size):  # Nearly always, dropping one item shows it.
        if (kept >> step) & 1 and does_as_well(tree, path, 1 << step, consequent_bits, count, antecedent_count):
            return True
    dropped = kept
    while dropped:
        if does_as_well(tree, path, dropped, consequent_bits, count, antecedent_count):
            return True
        dropped = (dropped - 1) & kept
    return False


# pythran export mark_redundant((int32[], int32[], int32[], int32[]), int32[:,:] order(C), bool[])
def mark_redundant(tree: tuple, rules: np.ndarray, redundant: np.ndarray) -> None:
    """Flag each rule whose consequent follows as surely from a part of its antecedent.

    tree: the frequent itemsets.
    rules: (rules, 3) their nodes.
    redundant: (rules,) written.
    """
    parents, items, counts, _ = tree
    path = new_path()
    for rule in range(len(rules)):
        antecedent, consequent, whole = int(rules[rule, 0]), int(rules[rule, 1]), int(rules[rule, 2])
        size = trace_path(tree, whole, path)
        consequent_bits = 0
        for step in range(size):
            if consequent and items[consequent] == items[int(path[step])]:
                consequent_bits = consequent_bits + (1 << step)
                consequent = int(parents[consequent])
        redundant[rule] = is_redundant(tree, path, size, consequent_bits, int(counts[whole]), int(counts[antecedent]))


def log_choose(log_factorials: np.ndarray, total: int, chosen: int) -> float:
    """Return the log of a binomial coefficient."""
    return float(log_factorials[total] - log_factorials[chosen] - log_factorials[total - chosen])


# pythran export fisher_tests(int32[:,:] order(C), int64[], float64[], float64[], float64[])
def fisher_tests(
    counts: np.ndarray,
    basket_counts: np.ndarray,
    log_factorials: np.ndarray,
    corrections: np.ndarray,
    p_values: np.ndarray,
) -> None:
    """Find each rule's p-value by Fisher's one-sided exact test, times its correction for multiple testing.

    counts: (rules, 3) the support counts of the antecedent, the consequent, and both.
    basket_counts: (rules,) the number of baskets in its test.
    log_factorials: (most baskets + 1,).
    corrections: (rules,).
    p_values: (rules,) written; at most 1.
    """
    for rule in range(len(counts)):
        antecedent, consequent, both = int(counts[rule, 0]), int(counts[rule, 1]), int(counts[rule, 2])
        baskets = int(basket_counts[rule])
        if both * baskets <= antecedent * consequent:
            p_values[rule] = 1.0
            continue
        ways = log_choose(log_factorials, antecedent, both) + log_choose(
            log_factorials, baskets - antecedent, consequent - both
        )
        term = math.exp(ways - log_choose(log_factorials, baskets, consequent) + math.log(float(corrections[rule])))
        total = term
        while total < 1 and term > TAIL_PRECISION * total:
            term *= float((antecedent - both) * (consequent - both)) / float(
                (both + 1) * (baskets - antecedent - consequent + both + 1)
            )
            total = total + term
            both = both + 1
        p_values[rule] = min(total, 1.0)


def insert_rule(best_rules: np.ndarray, row: int, rule: int, suggested: np.ndarray) -> None:
    """Insert a rule among a basket's best, which stay in order, with only the best for each item."""
    place = 0
    while place < best_rules.shape[1] - 1 and best_rules[row, place] < len(suggested):
        if suggested[int(best_rules[row, place])] == suggested[rule]:
            break
        place += 1
    if rule < best_rules[row, place]:
        while place and best_rules[row, place - 1] > rule:
            best_rules[row, place] = best_rules[row, place - 1]
            place -= 1
        best_rules[row, place] = rule


# pythran export recommend((int64[], int32[]), (int64[], int64[], int32[]), (int64[], int32[], int32[]), int32[], int32[], int32[:,:] order(C))
def recommend(
    baskets: tuple,
    antecedents: tuple,
    rule_index: tuple,
    suggested: np.ndarray,
    groups: np.ndarray,
    best_rules: np.ndarray,
) -> None:
    """Find the first rules that apply to each basket. Rules are numbered from the best.

    baskets: (starts, ids), their items in CSR form.
    antecedents: each rule's.
        antecedent_starts, antecedent_stops: (rules,) its range of `antecedent_items`.
        antecedent_items: (entries,).
    rule_index: lists each rule under one item of its antecedent.
        index_starts: (items + 1,) where each item's list starts.
        listed_rules: (rules,) ascending within a list.
        guards: (rules,) beside each, another item that it needs, which rules most baskets out at a glance.
    suggested: (rules,) the item that each suggests.
    groups: (items,) an item is not suggested beside one of its group.
    best_rules: (baskets, suggestions) updated; comes filled with the number of rules, which stands for none.
    """
    starts, ids = baskets
    antecedent_starts, antecedent_stops, antecedent_items = antecedents
    index_starts, listed_rules, guards = rule_index
    item_seen_in = np.zeros(len(groups), np.int32)
    group_seen_in = np.zeros(len(groups), np.int32)
    for row in range(len(best_rules)):
        for entry in range(int(starts[row]), int(starts[row + 1])):
            item_seen_in[int(ids[entry])] = row + 1
            group_seen_in[int(groups[int(ids[entry])])] = row + 1
        for entry in range(int(starts[row]), int(starts[row + 1])):
            for listed in range(int(index_starts[int(ids[entry])]), int(index_starts[int(ids[entry]) + 1])):
                rule = int(listed_rules[listed])
                if rule > best_rules[row, best_rules.shape[1] - 1]:
                    break
                if item_seen_in[int(guards[listed])] <= row:
                    continue
                position = int(antecedent_starts[rule])
                end = int(antecedent_stops[rule])
                while position < end and item_seen_in[int(antecedent_items[position])] > row:
                    position += 1
                if position == end and group_seen_in[int(groups[int(suggested[rule])])] <= row:
                    insert_rule(best_rules, row, rule, suggested)
