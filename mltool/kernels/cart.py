"""A whole tree of binary splits in one call, on coded columns.

The least pure node is split next, so a limit on leaves spends them where they matter. The k-th split makes
the nodes 2k + 1 and 2k + 2. `tree` is (splits, sides, sums, gains): a row of `splits` and `sides` and a gain for
each split, and a cell of sums for each node. A row of `sides` has a bit for each category that goes left.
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
    move_gap_last,
    purity,
    sort_by_keys,
    tally,
)
from .hashing import uniform
from .nodes import deal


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
    totals, left, _, state, rules, at_random = search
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
        score, last = best_prefix(table, first - gaps_last, stop - gaps_last, totals, left, rules)
        if score > best:
            best = score
            is_fixed = cut > 0 or order[last] == 0  # Drawn at random, or with only the gaps on the left.
            split[LOW], split[HIGH] = (cut, cut + 1) if is_fixed else (int(order[last]), int(order[last + 1]))
            split[GAP_LEFT] = 1 - gaps_last if gaps else int(more_go_left(table, last, totals))
    return best


def try_category(table: tuple, count: int, search: tuple, split: np.ndarray, side: np.ndarray, best: float) -> float:
    """The best subset is a prefix of the categories by their mean (Fisher, 1958); many classes each give an order."""
    totals, left, keys, state, rules, at_random = search
    cells, order, _, _ = table
    for slot in range(SUMS, SUMS + 1 if at_random or len(totals) <= SUMS + 2 else len(totals)):
        if totals[slot] == 0.0 and len(totals) > SUMS + 2 and not at_random:
            continue
        for position in range(count):
            code = int(order[position])
            keys[position] = draw(state) if at_random else cells[code, slot] / cells[code, WEIGHT]
        sort_by_keys(order, keys, count)
        first = int(draw(state) * (count - 1)) if at_random else 0
        score, last = best_prefix(table, first, first + 1 if at_random else count - 1, totals, left, rules)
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


def divide(column: np.ndarray, split: np.ndarray, side: np.ndarray, rows: np.ndarray, spare: np.ndarray) -> int:
    """Put the rows that go left first, and return how many they are."""
    cut, gap_left = (int(split[LOW]) + int(split[HIGH]) - 1) >> 1, int(split[GAP_LEFT])
    front, back = 0, len(rows) - 1
    if split[HIGH] == 0:
        for position in range(len(rows)):
            bit = (int(column[rows[position]]) + 255) & 255
            front, back = deal(rows[position], (int(side[bit >> 3]) >> (bit & 7)) & 1, spare, front, back)
    else:
        for position in range(len(rows)):
            code = int(column[rows[position]])
            front, back = deal(rows[position], int(code <= cut) & (gap_left | int(code != 0)), spare, front, back)
    for position in range(len(rows)):
        rows[position] = spare[position]
    return front


def gather(source: tuple, sample: tuple, start: int, stop: int, sums: np.ndarray) -> float:
    """Line a node's weights and targets up with its rows, and sum them. Returns its Gini or squared error."""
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


def enqueue(queue: np.ndarray, impurities: np.ndarray, waiting: int, node: int) -> None:
    position = waiting
    while position > 0 and impurities[queue[(position - 1) >> 1]] < impurities[node]:
        queue[position] = queue[(position - 1) >> 1]
        position = (position - 1) >> 1
    queue[position] = node


def dequeue(queue: np.ndarray, impurities: np.ndarray, remaining: int) -> int:
    top, node, position = int(queue[0]), int(queue[remaining]), 0
    while 2 * position + 1 < remaining:
        child = 2 * position + 1
        child += int(impurities[queue[child + 1]] > impurities[queue[child]])
        if child == remaining or impurities[queue[child]] <= impurities[node]:
            break
        queue[position], position = queue[child], child
    queue[position] = node
    return top


def find_split(
    coded: tuple, sample: tuple, span: np.ndarray, table: tuple, search: tuple, choice: tuple, features: tuple
) -> float:
    """Try `wanted` random features, and more until one can split. Returns the purity after the best split."""
    columns, levels, is_category = coded
    split, side = choice
    shuffled, wanted = features
    best = -np.inf
    for tried in range(len(shuffled)):
        if tried >= wanted and best > -np.inf:
            break
        other = tried + int(draw(search[3]) * (len(shuffled) - tried)) * int(wanted < len(shuffled))
        feature = int(shuffled[other])
        shuffled[other] = shuffled[tried]
        shuffled[tried] = feature
        count = tally(columns[feature], int(levels[feature]), sample, int(span[0]), int(span[1]), table)
        before = best
        if count > 1 and is_category[feature]:
            best = try_category(table, count, search, split, side, best)
        elif count > 1:
            best = try_number(table, count, search, split, best)
        if best > before:
            split[FEATURE] = feature
        clear(table[0], table[1], count)
    return best


# pythran export grow((uint8[:,:] order(C), int64[], bool[]), (float64[], float64[]), int32[], (int, int, int, float, bool, bool, int), (int32[:,:] order(C), uint8[:,:] order(C), float64[:,:] order(C), float64[]))
# pythran export grow((int32[:,:] order(C), int64[], bool[]), (float64[], float64[]), int32[], (int, int, int, float, bool, bool, int), (int32[:,:] order(C), uint8[:,:] order(C), float64[:,:] order(C), float64[]))
def grow(coded: tuple, source: tuple, rows: np.ndarray, rules: tuple, tree: tuple) -> int:
    """Fill the zeroed `tree` from `rows`, and return its number of splits. `source` is (weights, targets)."""
    wanted, min_leaf, deepest, least_impurity, entropy, at_random, seed = rules
    splits, sides, sums, gains = tree
    levels, width = int(np.max(coded[1])), sums.shape[1]
    marks = (np.zeros((levels >> 6) + 1, np.uint64), np.zeros((levels >> 12) + 1, np.uint64))
    table = (np.zeros((levels, width)), np.zeros(levels, np.int32), marks[0], marks[1])
    sample = (rows, np.empty(len(rows)), np.empty(len(rows)), np.empty(len(rows), np.int32))
    spans, impurities, queue = np.zeros((len(sums), 3), np.int64), np.zeros(len(sums)), np.zeros(len(sums), np.int64)
    left, keys, state, spare = np.zeros(width), np.zeros(256), np.array([seed, 0]), np.empty(len(rows), np.int32)
    features = (np.arange(len(coded[1])), wanted)
    spans[0, 1] = len(rows)
    made, gathered, waiting = 0, 0, 0
    while True:
        for new in range(gathered, 2 * made + 1):
            impurities[new] = gather(source, sample, int(spans[new, 0]), int(spans[new, 1]), sums[new])
            loss = -purity(sums[new], True) if entropy and impurities[new] > 0.0 else impurities[new]
            if loss > least_impurity and sums[new, COUNT] >= 2 * min_leaf and spans[new, 2] < deepest:
                enqueue(queue, impurities, waiting, new)
                waiting += 1
        if waiting == 0 or made == len(splits):
            return made
        gathered, waiting = 2 * made + 1, waiting - 1
        node = dequeue(queue, impurities, waiting)
        search = (sums[node], left, keys, state, (float(min_leaf), entropy), at_random)
        best = find_split(coded, sample, spans[node], table, search, (splits[made], sides[made]), features)
        if best > -np.inf:
            splits[made, NODE] = int(node)
            gains[made] = max(0.0, best - purity(sums[node], entropy))
            branch(coded[0], splits[made], sides[made], rows, spare, spans, 2 * made + 1)
            made += 1


def branch(
    columns: np.ndarray,
    split: np.ndarray,
    side: np.ndarray,
    rows: np.ndarray,
    spare: np.ndarray,
    spans: np.ndarray,
    left: int,
) -> None:
    """Share a node's span of rows between its children. A span is a start, a stop and a depth."""
    node = int(split[NODE])
    start, stop, depth = int(spans[node, 0]), int(spans[node, 1]), int(spans[node, 2]) + 1
    middle = start + divide(columns[int(split[FEATURE])], split, side, rows[start:stop], spare)
    spans[left, 0], spans[left, 1], spans[left, 2] = start, middle, depth
    spans[left + 1, 0], spans[left + 1, 1], spans[left + 1, 2] = middle, stop, depth


# pythran export find_leaves(uint8[:,:] order(C), int32[:,:] order(C), uint8[:,:] order(C), int32[], int64[])
def find_leaves(
    columns: np.ndarray, splits: np.ndarray, sides: np.ndarray, rows: np.ndarray, leaves: np.ndarray
) -> None:
    """Reorder `rows` by leaf, and write the leaf of each beside it."""
    spans, spare = np.zeros((2 * len(splits) + 1, 3), np.int64), np.empty(len(rows), np.int32)
    spans[0, 1] = len(rows)
    for made in range(len(splits)):
        branch(columns, splits[made], sides[made], rows, spare, spans, 2 * made + 1)
        spans[int(splits[made, NODE]), 1] = 0
    for node in range(len(spans)):
        for position in range(int(spans[node, 0]), int(spans[node, 1])):
            leaves[position] = node
