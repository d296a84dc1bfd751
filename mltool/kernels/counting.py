"""Discretisation, and counts and moments by class, for the Bayes family.

A token is one category of one variable, with those of all variables numbered in one sequence. `starts` and `ids`
list each row's tokens in CSR form. A range is one interval of a discretised number.
"""

import math

import numpy as np

from .binning import assign_bins


def cap_counts(counts: np.ndarray, max_ranges: int) -> np.ndarray:
    """Return the counts of the values, cut down until none would fill more than one of `max_ranges` ranges."""
    capped_counts = counts.copy()
    while True:
        cap = (int(capped_counts.sum()) + max_ranges - 1) // max_ranges
        if int(capped_counts.max()) <= cap:
            return capped_counts
        for index in range(len(counts)):
            capped_counts[index] = min(int(counts[index]), cap)


# pythran export find_ranges(float64[:,:] order(C), float64[:,:] order(C), float64[:,:] order(C), int64[])
def find_ranges(sorted_samples: np.ndarray, lows: np.ndarray, highs: np.ndarray, range_counts: np.ndarray) -> None:
    """Discretise each column into ranges of about equal frequency.

    sorted_samples: (columns, rows) each rising, with its missing values last.
    lows, highs: (columns, max ranges) written: the least and the greatest value in each range.
    range_counts: (columns,) written; must come zeroed.
    """
    max_ranges = lows.shape[1]
    distinct = np.zeros(sorted_samples.shape[1])
    counts = np.zeros(sorted_samples.shape[1], np.int64)
    for column in range(len(sorted_samples)):
        distinct_count = 0
        for value in sorted_samples[column]:
            if distinct_count > 0 and value == distinct[distinct_count - 1]:
                counts[distinct_count - 1] += 1
            elif value == value:
                distinct[distinct_count] = value
                counts[distinct_count] = 1
                distinct_count += 1
        if distinct_count == 0:
            continue
        capped_counts = cap_counts(counts[:distinct_count].copy(), max_ranges)
        total = int(capped_counts.sum())
        below = 0
        last = -1
        range_count = 0
        for index in range(distinct_count):
            middle = (2 * below + int(capped_counts[index])) * max_ranges
            if distinct_count <= max_ranges or middle >= 2 * total * (last + 1):
                lows[column, range_count] = distinct[index]
                last = middle // (2 * total)
                range_count += 1
            highs[column, range_count - 1] = distinct[index]
            below += int(capped_counts[index])
        range_counts[column] = range_count


# pythran export code_ranges(float64[] list, float64[] list, float64[] list, int32[:,:] order(C))
def code_ranges(columns: list, lows: list, highs: list, codes: np.ndarray) -> None:
    """Find the nearest range to each value.

    columns: a list of (rows,) arrays, NaN where missing.
    lows, highs: lists with a (ranges,) array for each column.
    codes: (columns, rows) written; -1 for a missing value.
    """
    bins = np.zeros(codes.shape[1], np.uint8)
    for column in range(len(columns)):
        edges = np.zeros(len(lows[column]) - 1)
        for index in range(len(edges)):
            edges[index] = highs[column][index] / 2 + lows[column][index + 1] / 2
        assign_bins(columns[column], edges, bins)
        for row in range(len(bins)):
            codes[column, row] = int(bins[row]) - 1


# pythran export list_tokens(int32[:,:] order(C), int64[], int64[], int32[])
def list_tokens(codes: np.ndarray, offsets: np.ndarray, starts: np.ndarray, ids: np.ndarray) -> None:
    """List each row's tokens. A missing value has none.

    codes: (variables, rows) categories; -1 where missing.
    offsets: (at least variables,) each variable's first token.
    starts: (rows + 1,) written; must come zeroed.
    ids: (variables * rows,) written, as far as there are tokens.
    """
    filled = 0
    for row in range(codes.shape[1]):
        for variable in range(codes.shape[0]):
            code = int(codes[variable, row])
            ids[filled] = code + int(offsets[variable])
            filled += int(code >= 0)
        starts[row + 1] = filled


# pythran export count_tokens(int64[], int32[], int32[], float64[], float64[:,:] order(C))
def count_tokens(
    starts: np.ndarray, ids: np.ndarray, labels: np.ndarray, weights: np.ndarray, counts: np.ndarray
) -> None:
    """Count the tokens by class.

    starts, ids: the rows' tokens.
    labels: (rows,) classes.
    weights: (rows,).
    counts: (classes, tokens) updated.
    """
    for row in range(len(labels)):
        label = int(labels[row])
        weight = float(weights[row])
        for entry in range(int(starts[row]), int(starts[row + 1])):
            counts[label, int(ids[entry])] += weight


def line_start(token: int, token_count: int) -> int:
    """Return what to add to a later token to get the place of its pair with `token` in a triangle.

    A triangle has the pairs of each token with the later ones, line after line.
    """
    return token * (2 * token_count - token - 3) // 2 - 1


# pythran export count_pairs(int64[], int32[], int32[], float64[], int, float64[:,:] order(C))
def count_pairs(
    starts: np.ndarray,
    ids: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    token_count: int,
    triangles: np.ndarray,
) -> None:
    """Count the pairs of tokens that share a row, by class.

    starts, ids: the rows' tokens, ascending within a row.
    labels: (rows,) classes.
    weights: (rows,).
    triangles: (classes, pairs) updated; see `line_start`.
    """
    for row in range(len(labels)):
        triangle = triangles[int(labels[row])]
        weight = float(weights[row])
        end = int(starts[row + 1])
        for first in range(int(starts[row]), end):
            line = line_start(int(ids[first]), token_count)
            for second in range(first + 1, end):
                triangle[line + int(ids[second])] += weight


# pythran export pair_probabilities(float64[], float64[], int64[], float64[:,:] order(C))
def pair_probabilities(
    triangle: np.ndarray, pseudo_counts: np.ndarray, offsets: np.ndarray, probabilities: np.ndarray
) -> None:
    """Find the smoothed probability of each child token, among those of its variable, given each parent token.

    triangle: (pairs,) one class's counts.
    pseudo_counts: (tokens,) added to each child's count.
    offsets: (variables + 1,) each variable's first token.
    probabilities: (tokens, tokens) written, by parent and child.
    """
    token_count = len(probabilities)
    for parent in range(token_count):
        line = probabilities[parent]
        for child in range(token_count):
            place = line_start(min(parent, child), token_count) + max(parent, child)
            line[child] = pseudo_counts[child] + (triangle[place] if child != parent else 0.0)
        for variable in range(len(offsets) - 1):
            total = 0.0
            for child in range(int(offsets[variable]), int(offsets[variable + 1])):
                total += line[child]
            for child in range(int(offsets[variable]), int(offsets[variable + 1])):
                line[child] /= total


# pythran export sum_pairs(int64[], int32[], float64[:,:] order(C), float64[])
def sum_pairs(starts: np.ndarray, ids: np.ndarray, log_probabilities: np.ndarray, sums: np.ndarray) -> None:
    """Find each row's log-sum-exp, over its tokens `a`, of the sum over its tokens `b` of `log_probabilities[a, b]`.

    starts, ids: the rows' tokens.
    log_probabilities: (tokens, tokens) by parent and child.
    sums: (rows,) written; 0 for a row with no token.
    """
    totals = np.zeros(len(log_probabilities))
    for row in range(len(sums)):
        begin, end = int(starts[row]), int(starts[row + 1])
        largest = -1e300
        for first in range(begin, end):
            line = log_probabilities[int(ids[first])]
            total = 0.0
            for second in range(begin, end):
                total += line[int(ids[second])]
            totals[first - begin] = total
            largest = max(largest, total)
        exponential_sum = 0.0
        for first in range(end - begin):
            exponential_sum += math.exp(totals[first] - largest)
        sums[row] = largest + math.log(exponential_sum) if end > begin else 0.0


def column_moments(values: np.ndarray, labels: np.ndarray, weights: np.ndarray, moments: np.ndarray) -> None:
    """Write one column's `moments`, as `find_moments` describes them."""
    origin = 0.0  # One of the values, so that a constant column has exactly no deviation.
    for row in range(len(values)):
        if values[row] == values[row]:
            origin = float(values[row])
            break
    for row in range(len(values)):
        if values[row] == values[row]:
            moments[0, int(labels[row])] += weights[row]
            moments[1, int(labels[row])] += weights[row] * (values[row] - origin)
    for label in range(moments.shape[1]):
        if moments[0, label] > 0:
            moments[1, label] = origin + moments[1, label] / moments[0, label]
    for row in range(len(values)):
        if values[row] == values[row]:
            deviation = values[row] - moments[1, int(labels[row])]
            moments[2, int(labels[row])] += weights[row] * deviation * deviation


# pythran export find_moments(float64[] list, int32[], float64[], float64[:,:,:] order(C))
def find_moments(columns: list, labels: np.ndarray, weights: np.ndarray, moments: np.ndarray) -> None:
    """Find the moments of each column's known values, by class.

    columns: a list of (rows,) arrays, NaN where missing.
    labels: (rows,) classes.
    weights: (rows,).
    moments: (columns, 3, classes) written: the weight, the mean, and the sum of squared deviations; must come
        zeroed.
    """
    for index in range(len(columns)):
        column_moments(columns[index], labels, weights, moments[index])


# pythran export count_family(int32[:,:] order(C), int64[], int64[], float64[], float64[:,:] order(C))
def count_family(
    codes: np.ndarray, family: np.ndarray, cardinalities: np.ndarray, weights: np.ndarray, counts: np.ndarray
) -> float:
    """Count a variable's categories for each combination of its parents', and return its log likelihood given them.

    codes: (variables, rows) categories, none of them missing.
    family: (parents + 1,) the parents, then the variable.
    cardinalities: (variables,) how many categories each has.
    weights: (rows,).
    counts: (combinations, categories) written; must come zeroed.
    """
    cells = np.zeros(len(weights), np.int32)
    flat = counts.reshape(-1)
    for variable in family:
        column = codes[int(variable)]
        cardinality = np.int32(cardinalities[int(variable)])
        for row in range(len(weights)):
            cells[row] = cells[row] * cardinality + column[row]
    for row in range(len(weights)):
        flat[int(cells[row])] += weights[row]
    likelihood = 0.0
    for combination in range(counts.shape[0]):
        total = 0.0
        for category in range(counts.shape[1]):
            count = float(counts[combination, category])
            total += count
            likelihood += count * math.log(count) if count > 0 else 0.0
        likelihood -= total * math.log(total) if total > 0 else 0.0
    return likelihood
