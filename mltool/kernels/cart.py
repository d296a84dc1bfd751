"""CART: a whole decision tree of binary splits in one call.

It grows depth first, so that a branch's rows stay in cache. The k-th split makes the nodes 2k + 1 and 2k + 2.
cells.py describes `binned`, `histogram` and `sample`. The other tuples are:

weighted_targets: of every row in the table.
    row_weights: (rows,).
    targets: (rows,) class numbers, or the numeric target.
tree: the arrays being grown.
    splits: (max splits, SPLIT_FIELDS) as cells.py lays them out.
    category_sets: (max splits, 32) a bit for each category that goes left.
    sums: (2 * max splits + 1, SUMS + outputs) a cell for each node.
    gains: (max splits,) each split's decrease in impurity.
hyperparameters: (max_features, min_leaf, max_depth, min_impurity, entropy, random_splits, seed).
search: what the split search of one node needs.
    totals: (SUMS + outputs,) the node's cell.
    scratch, keys: (2, SUMS + outputs) and (256,), work space.
    random_state: (2,) a seed, and the number of draws so far.
    criterion: (min_leaf, entropy).
    random_splits: whether to draw one split for each feature, as extra trees do.

A node's range is its start and stop in `sample_indices`, and its depth.
"""

import numpy as np

from .cells import (
    BY_ENTROPY,
    BY_SQUARES,
    COUNT,
    SPLIT_FEATURE,
    SPLIT_HIGH,
    SPLIT_LOW,
    SPLIT_MISSING_LEFT,
    SPLIT_NODE,
    SUMS,
    WEIGHT,
    best_prefix,
    clear_histogram,
    fill_histogram_skipping_mode,
    locate_codes,
    move_missing_last,
    new_histogram,
    purity,
    sort_by_keys,
)
from .hashing import uniform
from .nodes import place_row

FEW_CATEGORIES = 5  # By chance alone, so many gain about what the best threshold of a number does.


def chance_gain(categories: int, impurity_per_row: float) -> float:
    """Return what many categories gain by chance. Without this penalty, a column of identifiers wins every split."""
    return max(0, categories - FEW_CATEGORIES) * impurity_per_row


def next_uniform(random_state: np.ndarray) -> float:
    """Return the next random number in [0, 1)."""
    random_state[1] += 1
    return uniform(int(random_state[0]), int(random_state[1]))


def more_go_left(histogram: tuple, last: int, totals: np.ndarray) -> bool:
    """Return whether the cells up to position `last` hold at least half of the node's weight."""
    cells, order, _, _ = histogram
    weight = 0.0
    for position in range(last + 1):
        weight += cells[int(order[position]), WEIGHT]
    return 2.0 * weight >= totals[WEIGHT]


def try_numeric_split(histogram: tuple, count: int, search: tuple, split: np.ndarray, best_score: float) -> float:
    """Write a numeric feature's best threshold to `split` if it beats `best_score`, and return the better score.

    Missing values are tried on each side. Where the node has none, they go with the majority.
    """
    totals, scratch, _, random_state, criterion, random_splits = search
    _, order, _, _ = histogram
    has_missing = int(order[0] == 0)
    first = 0
    stop = count - 1
    cut = 0
    if random_splits and count - has_missing > 1:
        cut = int(order[has_missing]) + int(
            next_uniform(random_state) * (int(order[count - 1]) - int(order[has_missing]))
        )
        while order[first + 1] <= cut:
            first += 1
        stop = first + 1
    for missing_last in range(1 + has_missing):
        if missing_last:
            move_missing_last(order, count)
        score, last = best_prefix(histogram, first - missing_last, stop - missing_last, totals, scratch, criterion)
        if score > best_score:
            best_score = score
            is_fixed = cut > 0 or order[last] == 0  # Drawn at random, or with only missing values on the left.
            split[SPLIT_LOW], split[SPLIT_HIGH] = (
                (cut, cut + 1) if is_fixed else (int(order[last]), int(order[last + 1]))
            )
            split[SPLIT_MISSING_LEFT] = 1 - missing_last if has_missing else int(more_go_left(histogram, last, totals))
    return best_score


def try_categorical_split(
    histogram: tuple, count: int, search: tuple, split: np.ndarray, category_set: np.ndarray, best_score: float
) -> float:
    """Write a categorical feature's best subset if it beats `best_score`, and return the better score.

    The best subset is a prefix of the categories by their mean (Fisher, 1958); many classes each give an order.
    """
    totals, scratch, keys, random_state, criterion, random_splits = search
    cells, order, _, _ = histogram
    for slot in range(SUMS, SUMS + 1 if random_splits or len(totals) <= SUMS + 2 else len(totals)):
        if totals[slot] == 0.0 and len(totals) > SUMS + 2 and not random_splits:
            continue
        for position in range(count):
            code = int(order[position])
            keys[position] = next_uniform(random_state) if random_splits else cells[code, slot] / cells[code, WEIGHT]
        sort_by_keys(order, keys, count)
        first = int(next_uniform(random_state) * (count - 1)) if random_splits else 0
        score, last = best_prefix(
            histogram, first, first + 1 if random_splits else count - 1, totals, scratch, criterion
        )
        if score > best_score:
            best_score = score
            write_category_set(order, count, last, more_go_left(histogram, last, totals), category_set)
            split[SPLIT_LOW] = 0
            split[SPLIT_HIGH] = 0
            split[SPLIT_MISSING_LEFT] = int(category_set[31]) >> 7
    return best_score


def write_category_set(order: np.ndarray, count: int, last: int, majority_left: bool, category_set: np.ndarray) -> None:
    """Set a bit for each category that goes left. Absent categories go with the majority.

    The bits are in the order that scoring.py reads, with missing values last.
    """
    for index in range(32):
        category_set[index] = 255 * int(majority_left)
    for position in range(count):
        if (position <= last) != majority_left:
            bit = (int(order[position]) + 255) & 255
            category_set[bit >> 3] = int(category_set[bit >> 3]) ^ (1 << (bit & 7))


def partition_rows(
    binned: tuple, split: np.ndarray, category_set: np.ndarray, sample_indices: np.ndarray, buffer: np.ndarray
) -> int:
    """Put the rows that go left first, and return how many they are."""
    codes, _, _ = binned
    first, step = locate_codes(binned, int(split[SPLIT_FEATURE]), len(sample_indices))
    cut = (int(split[SPLIT_LOW]) + int(split[SPLIT_HIGH]) - 1) >> 1
    missing_left = int(split[SPLIT_MISSING_LEFT])
    by_category = split[SPLIT_HIGH] == 0
    front = 0
    back = len(sample_indices) - 1
    for position in range(len(sample_indices)):
        code = int(codes[first + step * int(sample_indices[position])])
        if by_category:
            left = (int(category_set[((code + 255) & 255) >> 3]) >> ((code + 255) & 7)) & 1
        else:
            left = int(code <= cut) & (missing_left | int(code != 0))
        front, back = place_row(sample_indices[position], left, buffer, front, back)
    for position in range(len(sample_indices)):
        sample_indices[position] = buffer[position]
    return front


def partition_node(
    binned: tuple,
    tree: tuple,
    split_index: int,
    sample_indices: np.ndarray,
    buffer: np.ndarray,
    node_ranges: np.ndarray,
) -> None:
    """Divide a split node's rows between its children, and write their ranges."""
    splits, category_sets = tree[0], tree[1]  # A tree that is being grown has more arrays after these.
    node = int(splits[split_index, SPLIT_NODE])
    left = 2 * split_index + 1
    start = int(node_ranges[node, 0])
    stop = int(node_ranges[node, 1])
    depth = int(node_ranges[node, 2]) + 1
    middle = start + partition_rows(
        binned, splits[split_index], category_sets[split_index], sample_indices[start:stop], buffer
    )
    node_ranges[left, 0] = start
    node_ranges[left, 1] = middle
    node_ranges[left, 2] = depth
    node_ranges[left + 1, 0] = middle
    node_ranges[left + 1, 1] = stop
    node_ranges[left + 1, 2] = depth


def new_sample(sample_indices: np.ndarray) -> tuple:
    """Return a sample of these rows, for `gather_node` to fill in."""
    return (
        sample_indices,
        np.empty(len(sample_indices)),
        np.empty(len(sample_indices)),
        np.empty(len(sample_indices), np.int32),
    )


def gather_node(weighted_targets: tuple, sample: tuple, start: int, stop: int, sums: np.ndarray) -> float:
    """Fill in a node's part of the sample and its zeroed `sums`, and return its Gini impurity or squared error."""
    sample_indices, weights, amounts, slots = sample
    row_weights, targets = weighted_targets
    has_classes = len(sums) > SUMS + 1
    weight = 0.0
    squares = 0.0
    for position in range(start, stop):
        row_weight = row_weights[sample_indices[position]]
        target = targets[sample_indices[position]]
        slot, value = (SUMS + int(target), 1.0) if has_classes else (SUMS, target)
        weights[position] = row_weight
        amounts[position] = row_weight * value
        slots[position] = slot
        sums[slot] += row_weight * value
        weight += row_weight
        squares += row_weight * value * value
    sums[COUNT] = stop - start
    sums[WEIGHT] = weight
    impurity = squares - purity(sums, BY_SQUARES)
    return impurity if impurity > 1e-13 * squares else 0.0


def prepare_node(
    weighted_targets: tuple, sample: tuple, node_range: np.ndarray, sums: np.ndarray, hyperparameters: tuple
) -> float:
    """Gather a new node, and return its priority for the splits that remain: zero if it is to be a leaf."""
    _, min_leaf, max_depth, min_impurity, entropy, _, _ = hyperparameters
    impurity = gather_node(weighted_targets, sample, int(node_range[0]), int(node_range[1]), sums)
    if entropy and impurity > 0.0:
        impurity = -purity(sums, BY_ENTROPY)
    if impurity <= min_impurity or sums[COUNT] < 2 * min_leaf or node_range[2] >= max_depth:
        return 0.0
    return np.sqrt(impurity * sums[COUNT])


def find_split(
    binned: tuple,
    sample: tuple,
    node_range: np.ndarray,
    histogram: tuple,
    search: tuple,
    candidate: tuple,
    features: tuple,
) -> float:
    """Write a node's best split to `candidate`, and return its children's purity, or minus infinity if there is none.

    It tries `max_features` random features, and more until one can split.
    """
    _, _, is_category = binned
    totals, _, _, random_state, _, random_splits = search
    split, category_set, impurity_per_row = candidate
    shuffled, max_features = features
    best_score = -np.inf
    for tried in range(len(shuffled)):
        if tried >= max_features and best_score > -np.inf:
            break
        other = tried + int(next_uniform(random_state) * (len(shuffled) - tried)) * int(max_features < len(shuffled))
        feature = int(shuffled[other])
        shuffled[other] = shuffled[tried]
        shuffled[tried] = feature
        count = fill_histogram_skipping_mode(
            binned, feature, sample, int(node_range[0]), int(node_range[1]), histogram, totals
        )
        if count > 1 and is_category[feature]:
            penalty = 0.0 if random_splits else chance_gain(count, impurity_per_row)
            score = try_categorical_split(histogram, count, search, split, category_set, best_score + penalty)
            if score > best_score + penalty:
                best_score = score - penalty
                split[SPLIT_FEATURE] = int(feature)
        elif count > 1:
            score = try_numeric_split(histogram, count, search, split, best_score)
            if score > best_score:
                best_score = score
                split[SPLIT_FEATURE] = int(feature)
        clear_histogram(histogram, count)
    return best_score


# pythran export grow((uint8[], int64[], bool[]), (float64[], float64[]), int32[], (int, int, int, float, bool, bool, int), (int32[:,:] order(C), uint8[:,:] order(C), float64[:,:] order(C), float64[]), bool)
# pythran export grow((int32[], int64[], bool[]), (float64[], float64[]), int32[], (int, int, int, float, bool, bool, int), (int32[:,:] order(C), uint8[:,:] order(C), float64[:,:] order(C), float64[]), bool)
def grow(
    binned: tuple,
    weighted_targets: tuple,
    sample_indices: np.ndarray,
    hyperparameters: tuple,
    tree: tuple,
    has_split_budget: bool,
) -> int:
    """Grow a tree, and return its number of splits.

    binned, weighted_targets: the whole table.
    sample_indices: (training rows,) updated: the rows to learn from, which end up grouped by leaf.
    tree: written; must come zeroed. It `has_split_budget` if it lacks room for all the splits that the
        hyperparameters allow.
    """
    _, code_counts, _ = binned
    max_features, min_leaf, _, _, entropy, random_splits, seed = hyperparameters
    splits, category_sets, sums, gains = tree
    histogram = new_histogram(int(np.max(code_counts)), sums.shape[1])
    sample = new_sample(sample_indices)
    scratch = np.zeros((2, sums.shape[1]))
    keys = np.zeros(256)
    buffer = np.empty(len(sample_indices), np.int32)
    features = (np.arange(len(code_counts)), max_features)
    random_state = np.array([seed, 0])
    node_ranges = np.zeros((len(sums), 3), np.int64)
    stack = np.zeros((len(sums), 2), np.int64)
    node_ranges[0, 1] = len(sample_indices)
    stack[0, 1] = len(splits)
    priorities = np.zeros(len(sums))
    priorities[0] = prepare_node(weighted_targets, sample, node_ranges[0], sums[0], hyperparameters)
    split_count = 0
    stack_size = int(priorities[0] > 0.0)
    while stack_size > 0:
        stack_size -= 1
        # `split_count` may reach the limit in this branch.
        node, limit = int(stack[stack_size, 0]), int(stack[stack_size, 1])
        if split_count >= limit:
            continue
        search = (sums[node], scratch, keys, random_state, (float(min_leaf), entropy), random_splits)
        candidate = (splits[split_count], category_sets[split_count], (priorities[node] / sums[node, COUNT]) ** 2)
        best_score = find_split(binned, sample, node_ranges[node], histogram, search, candidate, features)
        if best_score > -np.inf:
            splits[split_count, SPLIT_NODE] = int(node)
            gains[split_count] = max(0.0, best_score - purity(sums[node], entropy))
            partition_node(binned, tree, split_count, sample_indices, buffer, node_ranges)
            split_count += 1
            for child in range(2 * split_count - 1, 2 * split_count + 1):
                priorities[child] = prepare_node(
                    weighted_targets, sample, node_ranges[child], sums[child], hyperparameters
                )
            child_priorities = (float(priorities[2 * split_count - 1]), float(priorities[2 * split_count]))
            stack_size = push_children(stack, stack_size, split_count, limit, child_priorities, has_split_budget)
    return split_count


def push_children(
    stack: np.ndarray, stack_size: int, split_count: int, limit: int, priorities: tuple, has_split_budget: bool
) -> int:
    """Put the last split's children on the stack, unless they are leaves, and return the stack's new size.

    They divide the remaining splits by their priorities. The lesser goes first, and passes on what it leaves.
    """
    first, second = priorities
    greater = 2 * split_count - int(first > second)
    lesser = min(first, second)
    stack[stack_size, 0] = int(greater)
    stack[stack_size, 1] = int(limit)
    if lesser == 0.0:
        return stack_size + int(first + second > 0.0)
    stack[stack_size + 1, 0] = 4 * split_count - 1 - greater
    stack[stack_size + 1, 1] = (
        split_count + int((limit - split_count) * lesser / (first + second) + 0.5) if has_split_budget else int(limit)
    )
    return stack_size + 2


# pythran export find_leaves((uint8[], int64[], bool[]), (int32[:,:] order(C), uint8[:,:] order(C)), int32[], int64[])
def find_leaves(binned: tuple, tree: tuple, sample_indices: np.ndarray, leaves: np.ndarray) -> None:
    """Find the leaf in which each row ends.

    binned: the whole table.
    tree: (splits, category_sets) alone, cut to the splits that were made.
    sample_indices: (rows,) updated: grouped by leaf.
    leaves: (rows,) written: the leaf of the row at the same position of `sample_indices`.
    """
    splits, _ = tree
    node_ranges = np.zeros((2 * len(splits) + 1, 3), np.int64)
    buffer = np.empty(len(sample_indices), np.int32)
    node_ranges[0, 1] = len(sample_indices)
    for split_index in range(len(splits)):
        partition_node(binned, tree, split_index, sample_indices, buffer, node_ranges)
        node_ranges[int(splits[split_index, SPLIT_NODE]), 1] = 0
    for node in range(len(node_ranges)):
        for position in range(int(node_ranges[node, 0]), int(node_ranges[node, 1])):
            leaves[position] = node
