"""Counts and moments by class, for the Bayes family. Row `i` has the tokens `ids[starts[i] : starts[i + 1]]`."""

import math

import numpy as np

from .binning import assign_bins


def even_masses(counts: np.ndarray, most: int) -> np.ndarray:
    """The counts of the values, cut down until none would fill more than one of `most` ranges."""
    masses = counts.copy()
    while True:
        fill = (int(masses.sum()) + most - 1) // most
        if int(masses.max()) <= fill:
            return masses
        for index in range(len(counts)):
            masses[index] = min(int(counts[index]), fill)


# pythran export find_ranges(float64[:,:] order(C), float64[:,:] order(C), float64[:,:] order(C), int64[])
def find_ranges(samples: np.ndarray, lows: np.ndarray, highs: np.ndarray, sizes: np.ndarray) -> None:
    """Into zeros, for each sorted sample with its gaps last: the ends of its ranges, and how many they are."""
    most, distinct, counts = lows.shape[1], np.zeros(samples.shape[1]), np.zeros(samples.shape[1], np.int64)
    for column in range(len(samples)):
        found = 0
        for value in samples[column]:
            if found > 0 and value == distinct[found - 1]:
                counts[found - 1] += 1
            elif value == value:
                distinct[found], counts[found] = value, 1
                found += 1
        if found == 0:
            continue
        masses = even_masses(counts[:found].copy(), most)
        total, below, last, size = int(masses.sum()), 0, -1, 0
        for index in range(found):
            middle = (2 * below + int(masses[index])) * most
            if found <= most or middle >= 2 * total * (last + 1):
                lows[column, size], last = distinct[index], middle // (2 * total)
                size += 1
            highs[column, size - 1] = distinct[index]
            below += int(masses[index])
        sizes[column] = size


# pythran export code_ranges(float64[] list, float64[] list, float64[] list, int32[:,:] order(C))
def code_ranges(columns: list, lows: list, highs: list, codes: np.ndarray) -> None:
    """The nearest range to each value, or -1 for a gap."""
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
    """Number the levels of all variables in one sequence, and list each row's. A gap has no token."""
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
    for row in range(len(labels)):
        label, weight = int(labels[row]), float(weights[row])
        for entry in range(int(starts[row]), int(starts[row + 1])):
            counts[label, int(ids[entry])] += weight


def line_start(token: int, width: int) -> int:
    """A triangle has the pairs of each token with the later ones, line after line. Add the later one to this."""
    return token * (2 * width - token - 3) // 2 - 1


# pythran export count_pairs(int64[], int32[], int32[], float64[], int, float64[:,:] order(C))
def count_pairs(
    starts: np.ndarray, ids: np.ndarray, labels: np.ndarray, weights: np.ndarray, width: int, triangles: np.ndarray
) -> None:
    """Into a triangle for each class. A row's tokens ascend."""
    for row in range(len(labels)):
        triangle, weight, end = triangles[int(labels[row])], float(weights[row]), int(starts[row + 1])
        for first in range(int(starts[row]), end):
            line = line_start(int(ids[first]), width)
            for second in range(first + 1, end):
                triangle[line + int(ids[second])] += weight


# pythran export pair_chances(float64[], float64[], int64[], float64[:,:] order(C))
def pair_chances(triangle: np.ndarray, added: np.ndarray, offsets: np.ndarray, table: np.ndarray) -> None:
    """By parent and child, the child's share among the levels of its variable, each with its `added` rows."""
    width = len(table)
    for parent in range(width):
        line = table[parent]
        for child in range(width):
            place = line_start(min(parent, child), width) + max(parent, child)
            line[child] = added[child] + (triangle[place] if child != parent else 0.0)
        for variable in range(len(offsets) - 1):
            total = 0.0
            for child in range(int(offsets[variable]), int(offsets[variable + 1])):
                total += line[child]
            for child in range(int(offsets[variable]), int(offsets[variable + 1])):
                line[child] /= total


# pythran export sum_pairs(int64[], int32[], float64[:,:] order(C), float64[])
def sum_pairs(starts: np.ndarray, ids: np.ndarray, table: np.ndarray, sums: np.ndarray) -> None:
    """For each row, the log of the sum over its tokens `a` of the exponential of the sum over `b` of `table[a, b]`."""
    totals = np.zeros(len(table))
    for row in range(len(sums)):
        begin, end = int(starts[row]), int(starts[row + 1])
        most = -1e300
        for first in range(begin, end):
            line = table[int(ids[first])]
            total = 0.0
            for second in range(begin, end):
                total += line[int(ids[second])]
            totals[first - begin] = total
            most = max(most, total)
        mass = 0.0
        for first in range(end - begin):
            mass += math.exp(totals[first] - most)
        sums[row] = most + math.log(mass) if end > begin else 0.0


def column_moments(values: np.ndarray, labels: np.ndarray, weights: np.ndarray, moments: np.ndarray) -> None:
    """Into zeros, for each class: the weight of the known values, their mean, and their squared deviations."""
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
    for index in range(len(columns)):
        column_moments(columns[index], labels, weights, moments[index])


# pythran export count_family(int32[:,:] order(C), int64[], int64[], float64[], float64[:,:] order(C))
def count_family(
    codes: np.ndarray, members: np.ndarray, sizes: np.ndarray, weights: np.ndarray, counts: np.ndarray
) -> float:
    """Count the last member's levels for each combination of the others'. There are no gaps.

    Returns the log likelihood of that member, given the others.
    """
    cells, flat = np.zeros(len(weights), np.int32), counts.reshape(-1)
    for member in members:
        column, size = codes[int(member)], np.int32(sizes[int(member)])
        for row in range(len(weights)):
            cells[row] = cells[row] * size + column[row]
    for row in range(len(weights)):
        flat[int(cells[row])] += weights[row]
    likelihood = 0.0
    for combination in range(counts.shape[0]):
        total = 0.0
        for level in range(counts.shape[1]):
            count = float(counts[combination, level])
            total += count
            likelihood += count * math.log(count) if count > 0 else 0.0
        likelihood -= total * math.log(total) if total > 0 else 0.0
    return likelihood
