"""A whole tree of binary splits in one call, on coded columns.

It grows depth first, so that a branch's rows stay in cache. The k-th split makes the nodes 2k + 1 and 2k + 2.
`tree` is (splits, sides, sums, gains): a cell of sums for each node, and a row of the others for each split.
A row of `sides` has a bit for each category that goes left.
"""

import numpy as np

from .cells import (
    COUNT,
    FEATURE,
    GAP_LEFT,
    HIGH,
    LOW,
    NODE,
    SUMS,
    WEIGHT,
    best_prefix,
    clear,
    locate,
    move_gap_last,
    new_table,
    purity,
    quick_tally,
    sort_by_keys,
)
from .hashing import uniform
from .nodes import deal

FEW_CATEGORIES = 5  # By chance alone, so many gain about what the best threshold of a number does.


def chance_gain(categories: int, impurity_per_row: float) -> float:
    """What many categories gain by chance. Without this charge, a column of ticket numbers wins every split."""
    return max(0, categories - FEW_CATEGORIES) * impurity_per_row


def draw(state: np.ndarray) -> float:
    state[1] += 1
    return uniform(int(state[0]), int(state[1]))


def more_go_left(table: tuple, last: int, totals: np.ndarray) -> bool:
    cells, order, _, _ = table
    weight = 0.0
    for position in range(last + 1):
        weight += cells[int(order[position]), WEIGHT]
    return 2.0 * weight >= totals[WEIGHT]


def try_number(table: tuple, count: int, search: tuple, split: np.ndarray, best: float) -> float:
    """Gaps are tried on each side. Where the node has none, they follow the crowd."""
    totals, halves, _, state, rules, at_random = search
    order = table[1]
    gaps = int(order[0] == 0)
    first, stop, cut = 0, count - 1, 0
    if at_random and count - gaps > 1:
        cut = int(order[gaps]) + int(draw(state) * (int(order[count - 1]) - int(order[gaps])))
        while order[first + 1] <= cut:
            first += 1
        stop = first + 1
    for gaps_last in range(1 + gaps):
        if gaps_last:
            move_gap_last(order, count)
        score, last = best_prefix(table, first - gaps_last, stop - gaps_last, totals, halves, rules)
        if score > best:
            best = score
            is_fixed = cut > 0 or order[last] == 0  # Drawn at random, or with only the gaps on the left.
            split[LOW], split[HIGH] = (cut, cut + 1) if is_fixed else (int(order[last]), int(order[last + 1]))
            split[GAP_LEFT] = 1 - gaps_last if gaps else int(more_go_left(table, last, totals))
    return best


def try_category(table: tuple, count: int, search: tuple, split: np.ndarray, side: np.ndarray, best: float) -> float:
    """The best subset is a prefix of the categories by their mean (Fisher, 1958); many classes each give an order."""
    totals, halves, keys, state, rules, at_random = search
    cells, order, _, _ = table
    for slot in range(SUMS, SUMS + 1 if at_random or len(totals) <= SUMS + 2 else len(totals)):
        if totals[slot] == 0.0 and len(totals) > SUMS + 2 and not at_random:
            continue
        for position in range(count):
            code = int(order[position])
            keys[position] = draw(state) if at_random else cells[code, slot] / cells[code, WEIGHT]
        sort_by_keys(order, keys, count)
        first = int(draw(state) * (count - 1)) if at_random else 0
        score, last = best_prefix(table, first, first + 1 if at_random else count - 1, totals, halves, rules)
        if score > best:
            best = score
            record_sides(order, count, last, more_go_left(table, last, totals), side)
            split[LOW], split[HIGH], split[GAP_LEFT] = 0, 0, int(side[31]) >> 7
    return best


def record_sides(order: np.ndarray, count: int, last: int, crowd_left: bool, side: np.ndarray) -> None:
    """Absent categories follow the crowd. The bits are in the scorer's order, with the gap last."""
    for index in range(32):
        side[index] = 255 * int(crowd_left)
    for position in range(count):
        if (position <= last) != crowd_left:
            bit = (int(order[position]) + 255) & 255
            side[bit >> 3] = int(side[bit >> 3]) ^ (1 << (bit & 7))


def divide(coded: tuple, split: np.ndarray, side: np.ndarray, rows: np.ndarray, spare: np.ndarray) -> int:
    """Put the rows that go left first, and return how many they are."""
    codes = coded[0]
    first, step = locate(coded, int(split[FEATURE]), len(rows))
    cut, gap_left = (int(split[LOW]) + int(split[HIGH]) - 1) >> 1, int(split[GAP_LEFT])
    by_category, front, back = split[HIGH] == 0, 0, len(rows) - 1
    for position in range(len(rows)):
        code = int(codes[first + step * int(rows[position])])
        if by_category:
            left = (int(side[((code + 255) & 255) >> 3]) >> ((code + 255) & 7)) & 1
        else:
            left = int(code <= cut) & (gap_left | int(code != 0))
        front, back = deal(rows[position], left, spare, front, back)
    for position in range(len(rows)):
        rows[position] = spare[position]
    return front


def branch(coded: tuple, tree: tuple, made: int, rows: np.ndarray, spare: np.ndarray, spans: np.ndarray) -> None:
    """Share a split node's rows between its children. A span is a start, a stop and a depth."""
    node, left = int(tree[0][made, NODE]), 2 * made + 1
    start, stop, depth = int(spans[node, 0]), int(spans[node, 1]), int(spans[node, 2]) + 1
    middle = start + divide(coded, tree[0][made], tree[1][made], rows[start:stop], spare)
    spans[left, 0], spans[left, 1], spans[left, 2] = start, middle, depth
    spans[left + 1, 0], spans[left + 1, 1], spans[left + 1, 2] = middle, stop, depth


def new_sample(rows: np.ndarray) -> tuple:
    """Rows, with room beside each for its weight, the amount that it adds to a cell, and the slot it goes in."""
    return rows, np.empty(len(rows)), np.empty(len(rows)), np.empty(len(rows), np.int32)


def gather(source: tuple, sample: tuple, start: int, stop: int, sums: np.ndarray) -> float:
    """Fill in a stretch of the sample, and its empty `sums`. Returns its Gini impurity or squared error."""
    rows, weights, amounts, slots = sample
    row_weights, targets = source
    has_classes, weight, squares = len(sums) > SUMS + 1, 0.0, 0.0
    for position in range(start, stop):
        own, target = row_weights[rows[position]], targets[rows[position]]
        slot, value = (SUMS + int(target), 1.0) if has_classes else (SUMS, target)
        weights[position], amounts[position], slots[position] = own, own * value, slot
        sums[slot] += own * value
        weight += own
        squares += own * value * value
    sums[COUNT], sums[WEIGHT] = stop - start, weight
    impurity = squares - purity(sums, False)
    return impurity if impurity > 1e-13 * squares else 0.0


def claim(source: tuple, sample: tuple, span: np.ndarray, sums: np.ndarray, rules: tuple) -> float:
    """Gather a new node, and return its claim on the splits that remain: none if it is to be a leaf."""
    _, min_leaf, deepest, least_impurity, entropy, _, _ = rules
    impurity = gather(source, sample, int(span[0]), int(span[1]), sums)
    if entropy and impurity > 0.0:
        impurity = -purity(sums, True)
    if impurity <= least_impurity or sums[COUNT] < 2 * min_leaf or span[2] >= deepest:
        return 0.0
    return np.sqrt(impurity * sums[COUNT])


def find_split(
    coded: tuple, sample: tuple, span: np.ndarray, table: tuple, search: tuple, choice: tuple, features: tuple
) -> float:
    """Try `wanted` random features, and more until one can split. Returns the purity after the best split."""
    is_category = coded[2]
    split, side, noise = choice
    shuffled, wanted = features
    best = -np.inf
    for tried in range(len(shuffled)):
        if tried >= wanted and best > -np.inf:
            break
        other = tried + int(draw(search[3]) * (len(shuffled) - tried)) * int(wanted < len(shuffled))
        feature = int(shuffled[other])
        shuffled[other] = shuffled[tried]
        shuffled[tried] = feature
        count = quick_tally(coded, feature, sample, int(span[0]), int(span[1]), table, search[0])
        if count > 1 and is_category[feature]:
            charge = 0.0 if search[5] else chance_gain(count, noise)
            score = try_category(table, count, search, split, side, best + charge)
            if score > best + charge:
                best, split[FEATURE] = score - charge, int(feature)
        elif count > 1:
            score = try_number(table, count, search, split, best)
            if score > best:
                best, split[FEATURE] = score, int(feature)
        clear(table, count)
    return best


# pythran export grow((uint8[], int64[], bool[]), (float64[], float64[]), int32[], (int, int, int, float, bool, bool, int), (int32[:,:] order(C), uint8[:,:] order(C), float64[:,:] order(C), float64[]), bool)
# pythran export grow((int32[], int64[], bool[]), (float64[], float64[]), int32[], (int, int, int, float, bool, bool, int), (int32[:,:] order(C), uint8[:,:] order(C), float64[:,:] order(C), float64[]), bool)
def grow(coded: tuple, source: tuple, rows: np.ndarray, rules: tuple, tree: tuple, is_rationed: bool) -> int:
    """Fill the zeroed `tree` from `rows`, and return its number of splits. `source` is (weights, targets).

    It `is_rationed` if it lacks room for all the splits that the rules allow.
    """
    wanted, min_leaf, _, _, entropy, at_random, seed = rules
    splits, sides, sums, gains = tree
    table, sample = new_table(int(np.max(coded[1])), sums.shape[1]), new_sample(rows)
    halves, keys, spare = np.zeros((2, sums.shape[1])), np.zeros(256), np.empty(len(rows), np.int32)
    features, state = (np.arange(len(coded[1])), wanted), np.array([seed, 0])
    spans, pending = np.zeros((len(sums), 3), np.int64), np.zeros((len(sums), 2), np.int64)
    spans[0, 1], pending[0, 1] = len(rows), len(splits)
    claims = np.zeros(len(sums))
    claims[0] = claim(source, sample, spans[0], sums[0], rules)
    made, waiting = 0, int(claims[0] > 0.0)
    while waiting > 0:
        waiting -= 1
        node, limit = int(pending[waiting, 0]), int(pending[waiting, 1])  # `made` may reach the limit in this branch.
        if made >= limit:
            continue
        search = (sums[node], halves, keys, state, (float(min_leaf), entropy), at_random)
        choice = (splits[made], sides[made], (claims[node] / sums[node, COUNT]) ** 2)
        best = find_split(coded, sample, spans[node], table, search, choice, features)
        if best > -np.inf:
            splits[made, NODE] = int(node)
            gains[made] = max(0.0, best - purity(sums[node], entropy))
            branch(coded, tree, made, rows, spare, spans)
            made += 1
            for child in range(2 * made - 1, 2 * made + 1):
                claims[child] = claim(source, sample, spans[child], sums[child], rules)
            both = (float(claims[2 * made - 1]), float(claims[2 * made]))
            waiting = push_children(pending, waiting, made, limit, both, is_rationed)
    return made


def push_children(pending: np.ndarray, waiting: int, made: int, limit: int, claims: tuple, is_rationed: bool) -> int:
    """They share the remaining splits by their claims. The lesser goes first, and passes on what it leaves."""
    first, second = claims
    greater, lesser = 2 * made - int(first > second), min(first, second)
    pending[waiting, 0], pending[waiting, 1] = int(greater), int(limit)
    if lesser == 0.0:
        return waiting + int(first + second > 0.0)
    pending[waiting + 1, 0] = 4 * made - 1 - greater
    pending[waiting + 1, 1] = (
        made + int((limit - made) * lesser / (first + second) + 0.5) if is_rationed else int(limit)
    )
    return waiting + 2


# pythran export find_leaves((uint8[], int64[], bool[]), (int32[:,:] order(C), uint8[:,:] order(C)), int32[], int64[])
def find_leaves(coded: tuple, tree: tuple, rows: np.ndarray, leaves: np.ndarray) -> None:
    """Reorder `rows` by leaf, and write the leaf of each beside it. `tree` is (splits, sides)."""
    splits = tree[0]
    spans, spare = np.zeros((2 * len(splits) + 1, 3), np.int64), np.empty(len(rows), np.int32)
    spans[0, 1] = len(rows)
    for made in range(len(splits)):
        branch(coded, tree, made, rows, spare, spans)
        spans[int(splits[made, NODE]), 1] = 0
    for node in range(len(spans)):
        for position in range(int(spans[node, 0]), int(spans[node, 1])):
            leaves[position] = node
