"""What the frequent itemset miners share: projected databases, and the record of what was found.

Items are numbered from the commonest, and an itemset grows only by commoner items, so the baskets in play shrink at
once. The tuples are:

baskets: a database of transactions, whole or projected.
    starts: (baskets + 1,) where each basket starts in `ids`.
    ids: (entries,) ascending within a basket.
    item_of_id: (ids,) the item that each id stands for.
    counts: (ids,) the support count of each id.
tid_lists: the same by id (the vertical layout).
    tid_starts: (ids + 1,) where each id's list starts in `tids`.
    tids: (entries,) the baskets that hold the id.
search: (min_count, max_length, budget, found).
    budget: (1,) how many more itemsets may be found, by all threads together.
    found: a list of the itemsets, each packed into an integer.
"""

import numpy as np

# A found itemset is one integer: its size, its last item and its count. The order of finding gives the rest.
SIZE_SHIFT = 57
ITEM_SHIFT = 32
BUDGET_STEP = 1024  # Itemsets between updates of the shared budget.
FIRST_CODE = 2147483648  # Above any count.


def new_search(min_count: int, max_length: int, budget: np.ndarray) -> tuple:
    """Return a `search` that has found nothing yet."""
    found = [min_count]
    found.pop()  # Pythran misses appends that are made through a tuple, and would take `[]` for a constant.
    return min_count, max_length, budget, found


def record_itemset(search: tuple, size: int, item: int, count: int) -> bool:
    """Note a frequent itemset, and return whether to look for longer ones.

    Threads share `budget` without a lock. A lost update only delays the stop, and the caller counts exactly.
    """
    _, max_length, budget, found = search
    found.append((size << SIZE_SHIFT) | (item << ITEM_SHIFT) | count)
    if len(found) % BUDGET_STEP == 0:
        budget[0] -= BUDGET_STEP
    return size < max_length and int(budget[0]) >= 0


def transposed(starts: np.ndarray, ids: np.ndarray, rows: np.ndarray, width: int) -> tuple:
    """Return, in CSR form, the places in `rows` of the rows that hold each id. Repeats and negative ids are dropped."""
    tid_starts = np.zeros(width + 1, np.int64)
    seen = np.zeros(width, np.int32)
    for place in range(len(rows)):
        for entry in range(int(starts[int(rows[place])]), int(starts[int(rows[place]) + 1])):
            column = int(ids[entry])
            if column >= 0 and seen[column] <= place:
                seen[column] = place + 1
                tid_starts[column + 1] += 1
    ends = np.empty(width, np.int64)
    for column in range(width):
        ends[column] = tid_starts[column]
        seen[column] = 0
        tid_starts[column + 1] += tid_starts[column]
    places = np.empty(int(tid_starts[width]), np.int32)
    for place in range(len(rows)):
        for entry in range(int(starts[int(rows[place])]), int(starts[int(rows[place]) + 1])):
            column = int(ids[entry])
            if column >= 0 and seen[column] <= place:
                seen[column] = place + 1
                places[int(ends[column])] = place
                ends[column] += 1
    return tid_starts, places


def baskets_holding(baskets: tuple, tid_lists: tuple, item: int) -> tuple:
    """Return where each basket that holds `item` and a commoner item starts, and how many of them there are.

    This loop has no branch, so the processor fetches many baskets at once, and later loops find them cached.
    """
    starts, ids, _, _ = baskets
    tid_starts, tids = tid_lists
    basket_starts = np.empty(int(tid_starts[item + 1] - tid_starts[item]) + 1, np.int64)
    count = 0
    for tid_index in range(int(tid_starts[item]), int(tid_starts[item + 1])):
        first = int(starts[int(tids[tid_index])])
        basket_starts[count] = first
        count += int(ids[first] < item)
    return basket_starts, count


def frequent_companions(ids: np.ndarray, holding: tuple, item: int, min_count: int, counters: np.ndarray) -> tuple:
    """Return the commoner items that are frequent beside `item`, and how many entries were looked at."""
    basket_starts, count = holding
    frequent = []
    entries = 0
    zero = item << ITEM_SHIFT
    for basket in range(count):
        entry = int(basket_starts[basket])
        while ids[entry] < item:
            other = int(ids[entry])
            counters[other] = max(int(counters[other]), zero) + 1
            if counters[other] == zero + min_count:
                frequent.append(other)
            entry = entry + 1
            entries = entries + 1
    frequent.sort()
    return frequent, entries


def projected(baskets: tuple, tid_lists: tuple, item: int, min_count: int, counters: np.ndarray) -> tuple:
    """Return the baskets that hold `item`, cut down to the commoner items that are frequent among them.

    Items come in rising order, and each counts from a higher zero, so `counters` never needs clearing. A basket
    left with one item is dropped: it is in the counts already, and can add to no longer itemset.
    """
    _, ids, item_of_id, _ = baskets
    basket_starts, basket_count = baskets_holding(baskets, tid_lists, item)
    frequent, entries = frequent_companions(ids, (basket_starts, basket_count), item, min_count, counters)
    kept_items = np.empty(len(frequent), np.int32)
    kept_counts = np.empty(len(frequent), np.int32)
    zero = item << ITEM_SHIFT
    for code, other in enumerate(frequent):
        kept_items[code] = item_of_id[other]
        kept_counts[code] = counters[other] - zero
        counters[other] = zero + FIRST_CODE + code
    kept_starts = np.zeros(basket_count + 1, np.int64)
    kept_ids = np.empty(entries + 1, np.int32)
    kept = 0
    for basket in range(basket_count if len(frequent) > 1 else 0):
        entry = int(basket_starts[basket])
        end = int(kept_starts[kept])
        while ids[entry] < item:
            kept_ids[end] = counters[int(ids[entry])] - zero - FIRST_CODE
            end += int(kept_ids[end] >= 0)
            entry += 1
        kept_starts[kept + 1] = end
        kept += int(end - kept_starts[kept] > 1)
    return np.copy(kept_starts[: kept + 1]), kept_ids, kept_items, kept_counts
