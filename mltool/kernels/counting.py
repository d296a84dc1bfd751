"""Counts and moments by class, for the Bayes family. Row `i` has the tokens `ids[starts[i] : starts[i + 1]]`."""

import math

import numpy as np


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


# pythran export count_pairs(int64[], int32[], int32[], float64[], float64[:,:,:] order(C))
def count_pairs(
    starts: np.ndarray, ids: np.ndarray, labels: np.ndarray, weights: np.ndarray, counts: np.ndarray
) -> None:
    """A row's tokens ascend, so this fills the upper triangle."""
    for row in range(len(labels)):
        label, weight, end = int(labels[row]), float(weights[row]), int(starts[row + 1])
        for first in range(int(starts[row]), end):
            line = counts[label, int(ids[first])]
            for second in range(first + 1, end):
                line[int(ids[second])] += weight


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


# pythran export find_moments(float64[], int32[], float64[], float64[:,:] order(C))
def find_moments(values: np.ndarray, labels: np.ndarray, weights: np.ndarray, moments: np.ndarray) -> None:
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
