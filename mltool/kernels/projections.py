"""What the itemset miners share.

Items are numbered from the commonest, and an itemset grows only by commoner items, so the baskets in play
shrink at once. A projection is (starts, ids, members, counts): baskets as ascending runs of `ids`, with
the item and the count that each id stands for. A search is (min_count, max_length, room, found).
"""

import numpy as np

# A found itemset is one integer: its size, its last item and its count. The order of finding gives the rest.
SIZE_SHIFT = 57
ITEM_SHIFT = 32
ROOM_STEP = 1024
FIRST_CODE = 2147483648  # Above any count.


def new_search(min_count: int, max_length: int, room: np.ndarray) -> tuple:
    found = [min_count]
    found.pop()  # Pythran misses appends that are made through a tuple, and would take `[]` for a constant.
    return min_count, max_length, room, found


def record(search: tuple, size: int, item: int, count: int) -> bool:
    """Note an itemset, and say whether to look for longer ones.

    Threads share `room` without a lock. A lost update only delays the stop, and the caller counts exactly.
    """
    _, max_length, room, found = search
    found.append((size << SIZE_SHIFT) | (item << ITEM_SHIFT) | count)
    if len(found) % ROOM_STEP == 0:
        room[0] -= ROOM_STEP
    return size < max_length and int(room[0]) >= 0


def transposed(starts: np.ndarray, ids: np.ndarray, rows: np.ndarray, width: int) -> tuple:
    """For each id, the places in `rows` of the runs that hold it. Repeats and negative ids are dropped."""
    edges, seen = np.zeros(width + 1, np.int64), np.zeros(width, np.int32)
    for place in range(len(rows)):
        for entry in range(int(starts[int(rows[place])]), int(starts[int(rows[place]) + 1])):
            column = int(ids[entry])
            if column >= 0 and seen[column] <= place:
                seen[column] = place + 1
                edges[column + 1] += 1
    ends = np.empty(width, np.int64)
    for column in range(width):
        ends[column], seen[column] = edges[column], 0
        edges[column + 1] += edges[column]
    places = np.empty(int(edges[width]), np.int32)
    for place in range(len(rows)):
        for entry in range(int(starts[int(rows[place])]), int(starts[int(rows[place]) + 1])):
            column = int(ids[entry])
            if column >= 0 and seen[column] <= place:
                seen[column] = place + 1
                places[int(ends[column])] = place
                ends[column] += 1
    return edges, places


def gathered(baskets: tuple, holders: tuple, item: int) -> tuple:
    """Where each basket that holds `item` starts, for those that also have a commoner item.

    This loop has no branch, so the processor fetches many baskets at once, and later loops find them cached.
    """
    starts, ids, _, _ = baskets
    edges, rows = holders
    firsts, count = np.empty(int(edges[item + 1] - edges[item]) + 1, np.int64), 0
    for holder in range(int(edges[item]), int(edges[item + 1])):
        first = int(starts[int(rows[holder])])
        firsts[count] = first
        count += int(ids[first] < item)
    return firsts, count


def frequent_companions(ids: np.ndarray, holding: tuple, item: int, min_count: int, tallies: np.ndarray) -> tuple:
    """The commoner items that are frequent beside `item`, and how many entries were looked at."""
    firsts, count = holding
    frequent, entries, zero = [], 0, item << ITEM_SHIFT
    for basket in range(count):
        entry = int(firsts[basket])
        while ids[entry] < item:
            other = int(ids[entry])
            tallies[other] = max(int(tallies[other]), zero) + 1
            if tallies[other] == zero + min_count:
                frequent.append(other)
            entry, entries = entry + 1, entries + 1
    frequent.sort()
    return frequent, entries


def projected(baskets: tuple, holders: tuple, item: int, min_count: int, tallies: np.ndarray) -> tuple:
    """The baskets that hold `item`, cut down to the commoner items that are frequent among them.

    Items come in rising order, and each counts from a higher zero, so `tallies` never needs clearing.
    A basket left with one item is dropped: it is in the counts already, and can add to no longer itemset.
    """
    _, ids, members, _ = baskets
    firsts, holding = gathered(baskets, holders, item)
    frequent, entries = frequent_companions(ids, (firsts, holding), item, min_count, tallies)
    kept_members, kept_counts = np.empty(len(frequent), np.int32), np.empty(len(frequent), np.int32)
    zero = item << ITEM_SHIFT
    for code, other in enumerate(frequent):
        kept_members[code], kept_counts[code] = members[other], tallies[other] - zero
        tallies[other] = zero + FIRST_CODE + code
    kept_starts = np.zeros(holding + 1, np.int64)
    kept_ids, kept = np.empty(entries + 1, np.int32), 0
    for basket in range(holding if len(frequent) > 1 else 0):
        entry, end = int(firsts[basket]), int(kept_starts[kept])
        while ids[entry] < item:
            kept_ids[end] = tallies[int(ids[entry])] - zero - FIRST_CODE
            end += int(kept_ids[end] >= 0)
            entry += 1
        kept_starts[kept + 1] = end
        kept += int(end - kept_starts[kept] > 1)
    return np.copy(kept_starts[: kept + 1]), kept_ids, kept_members, kept_counts
