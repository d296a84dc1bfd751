"""Support counts of itemsets within each stratum of the baskets, and the counts that chance would give.

Itemsets that share their rarest item are counted together, on bitsets over that item's baskets alone. Each stratum
has whole words of those bitsets to itself.
"""

import numpy as np

from .bits import bit_count
from .itemset_tree import new_path, trace_path


def item_bitsets(baskets: tuple, chosen: np.ndarray, strata: tuple, row_of_item: np.ndarray, rows: int) -> tuple:
    """Return `(bits, word_starts)`: which chosen baskets hold each item with a row, and each stratum's first word.

    Row 0 takes the bits of all the other items. Row 1 is that of the rarest item, which every chosen basket holds.
    """
    starts, ids = baskets
    stratum_of_basket, stratum_count = strata
    sizes = np.zeros(stratum_count, np.int64)
    for index in range(len(chosen)):
        sizes[int(stratum_of_basket[int(chosen[index])])] += 1
    word_starts = np.zeros(stratum_count + 1, np.int64)
    for stratum in range(stratum_count):
        word_starts[stratum + 1] = word_starts[stratum] + ((sizes[stratum] + 63) >> 6)
    bits = np.zeros((rows, int(word_starts[stratum_count])), np.uint64)
    for index in range(len(chosen)):
        basket = int(chosen[index])
        own = int(stratum_of_basket[basket])
        sizes[own] -= 1
        word = int(word_starts[own] + (sizes[own] >> 6))
        bit = np.uint64(1) << np.uint64(sizes[own] & 63)
        bits[1, word] |= bit
        if rows > 2:
            for entry in range(int(starts[basket]), int(starts[basket + 1])):
                if ids[entry] >= 0:
                    bits[int(row_of_item[int(ids[entry])]), word] |= bit
    return bits, word_starts


# pythran export count_by_stratum((int32[], int32[], int32[], int32[]), int32[], (int32[], int32[]), (int64[], int32[]), (int64[], int32[]), (int32[], int))
def count_by_stratum(
    tree: tuple, members: np.ndarray, itemsets: tuple, baskets: tuple, holders: tuple, strata: tuple
) -> np.ndarray:
    """Return (itemsets, strata): how many baskets of each stratum hold each itemset.

    tree: as in itemset_tree.py.
    members: (tree items,) the baskets' own id for each.
    itemsets: their nodes, and the rarest item of each. Those with the same one should come together.
    baskets: (starts, ids), their items in CSR form. Negative ids are skipped.
    holders: (starts, ids), each item's baskets in CSR form.
    strata: each basket's stratum, and the number of strata.
    """
    _, items, _, _ = tree
    nodes, rarest_items = itemsets
    holder_starts, holder_ids = holders
    _, stratum_count = strata
    counts = np.zeros((len(nodes), stratum_count), np.int32)
    row_of_item = np.zeros(len(holder_starts) - 1, np.int32)
    item_of_row = np.zeros(len(holder_starts), np.int32)
    path = new_path()
    own_rows = new_path()
    first = 0
    while first < len(nodes):
        # Give a row of bits to each item of the itemsets that share this rarest item.
        rarest = int(members[int(rarest_items[first])])
        row_of_item[rarest] = 1
        item_of_row[1] = rarest
        rows = 2
        last = first
        while last < len(nodes) and rarest_items[last] == rarest_items[first]:
            for step in range(trace_path(tree, int(nodes[last]), path)):
                item = int(members[int(items[int(path[step])])])
                if not row_of_item[item]:
                    row_of_item[item] = rows
                    item_of_row[rows] = item
                    rows += 1
            last += 1
        chosen = holder_ids[int(holder_starts[rarest]) : int(holder_starts[rarest + 1])]
        bits, word_starts = item_bitsets(baskets, chosen, strata, row_of_item, rows)

        for index in range(first, last):
            size = trace_path(tree, int(nodes[index]), path)
            for step in range(size):
                own_rows[step] = row_of_item[int(members[int(items[int(path[step])])])]
            for stratum in range(stratum_count):
                for word in range(int(word_starts[stratum]), int(word_starts[stratum + 1])):
                    shared = bits[int(own_rows[0]), word]
                    for step in range(1, size - 1):  # The last step is the rarest item, which all these baskets hold.
                        shared = shared & bits[int(own_rows[step]), word]
                    counts[index, stratum] += bit_count(shared)

        for row in range(1, rows):
            row_of_item[int(item_of_row[row])] = 0
        first = last
    return counts


# pythran export chance_counts(int32[:,:] order(C), int64[:,:] order(C), int64[], float64[])
def chance_counts(counts: np.ndarray, rules: np.ndarray, totals: np.ndarray, shorter_weights: np.ndarray) -> np.ndarray:
    """Return (rules,): the antecedent's baskets times the consequent's rate in comparable ones, summed over strata.

    counts: (itemsets, strata) from `count_by_stratum`.
    rules: (rules, 3) the rows of `counts` for the antecedent, the consequent, and both.
    totals: (strata,) their baskets.
    shorter_weights: (strata,) the weight, from 0 to 1, that the stratum before has in the comparison.
    """
    expected = np.zeros(len(rules))
    for rule in range(len(rules)):
        antecedent, consequent, both = int(rules[rule, 0]), int(rules[rule, 1]), int(rules[rule, 2])
        for stratum in range(len(totals)):
            holders = float(counts[antecedent, stratum])
            if holders > 0:
                weight = float(shorter_weights[stratum])
                baskets = holders
                hits = float(counts[both, stratum])
                for compared, share in ((stratum, 1 - weight), (max(stratum - 1, 0), weight)):
                    baskets += share * float(totals[compared] - int(counts[antecedent, compared]))
                    hits += share * float(counts[consequent, compared] - counts[both, compared])
                expected[rule] += holders * hits / baskets
    return expected
