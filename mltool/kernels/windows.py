"""Statistics of sliding windows over one array.

Window `i` is `values[starts[i] : ends[i]]`. Neither `starts` nor `ends` ever falls, so each value enters and leaves
once, and the time is linear however much the windows overlap. No value is missing.
"""

import numpy as np


# pythran export search_runs(int64[], int64[], int64[], int64[])
def search_runs(times: np.ndarray, starts: np.ndarray, ends: np.ndarray, limits: np.ndarray) -> np.ndarray:
    """Return, for each sorted run of `times`, the first position at or after its limit, or else the run's end."""
    found = np.empty(len(starts), np.int64)
    for run in range(len(starts)):
        low = int(starts[run])
        high = int(ends[run])
        while low < high:
            middle = (low + high) >> 1
            if times[middle] < limits[run]:
                low = middle + 1
            else:
                high = middle
        found[run] = low
    return found


def two_sum(first: float, second: float) -> tuple:
    """Return the rounded sum and its rounding error, by Knuth's TwoSum."""
    total = first + second
    part = total - first
    return total, (first - (total - part)) + (second - part)


# pythran export window_sums(float64[], int64[], int64[])
def window_sums(values: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Return each window's sum. It is compensated, so that a value leaves no rounding error behind when it goes."""
    sums = np.empty(len(starts), np.float64)
    total = 0.0
    lost = 0.0
    start = 0
    end = 0
    for window in range(len(starts)):
        if starts[window] >= end:
            total = 0.0
            lost = 0.0
            start = int(starts[window])
            end = start
        while start < starts[window]:
            total, error = two_sum(total, -float(values[start]))
            lost += error
            start += 1
        while end < ends[window]:
            total, error = two_sum(total, float(values[end]))
            lost += error
            end += 1
        sums[window] = total + lost
    return sums


# pythran export window_extremes(float64[], int64[], int64[], float)
def window_extremes(values: np.ndarray, starts: np.ndarray, ends: np.ndarray, sign: float) -> np.ndarray:
    """Return each window's maximum if `sign` is 1, or its minimum if it is -1. An empty window gives NaN."""
    extremes = np.full(len(starts), np.nan)
    queue = np.empty(len(values), np.int64)  # A monotonic queue: the positions that no later value has matched.
    head = 0
    tail = 0
    end = 0
    for window in range(len(starts)):
        if starts[window] >= end:
            head = 0
            tail = 0
            end = int(starts[window])
        while end < ends[window]:
            while tail > head and sign * values[queue[tail - 1]] <= sign * values[end]:
                tail -= 1
            queue[tail] = end
            tail += 1
            end += 1
        while head < tail and queue[head] < starts[window]:
            head += 1
        if head < tail:
            extremes[window] = values[queue[head]]
    return extremes


# pythran export window_distinct(int32[], int64[], int64[], int)
def window_distinct(codes: np.ndarray, starts: np.ndarray, ends: np.ndarray, size: int) -> np.ndarray:
    """Return the number of different codes in each window. Codes are below `size`."""
    found = np.empty(len(starts), np.int32)
    counts = np.zeros(size, np.int32)
    distinct = 0
    start = 0
    end = 0
    for window in range(len(starts)):
        while start < starts[window] and start < end:
            counts[codes[start]] -= 1
            distinct -= int(counts[codes[start]] == 0)
            start += 1
        start = int(starts[window])
        end = max(start, end)
        while end < ends[window]:
            distinct += int(counts[codes[end]] == 0)
            counts[codes[end]] += 1
            end += 1
        found[window] = distinct
    return found


# pythran export window_modes(int32[], int64[], int64[], int)
def window_modes(codes: np.ndarray, starts: np.ndarray, ends: np.ndarray, size: int) -> np.ndarray:
    """Return each window's commonest code, the lowest of equals, or -1 for an empty window.

    A window with a new start is counted afresh, so the time is linear only if windows that overlap start together.
    """
    modes = np.empty(len(starts), np.int32)
    counts = np.zeros(size, np.int32)
    mode = -1
    start = 0
    end = 0
    for window in range(len(starts)):
        if starts[window] > start:
            for position in range(start, end):
                counts[codes[position]] = 0
            mode = -1
            start = int(starts[window])
            end = start
        while end < ends[window]:
            code = int(codes[end])
            counts[code] += 1
            if mode < 0 or counts[code] > counts[mode] or (counts[code] == counts[mode] and code < mode):
                mode = code
            end += 1
        modes[window] = mode
    return modes
