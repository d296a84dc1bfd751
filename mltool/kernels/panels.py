"""Passes over many time series that lie end to end in one array.

Series `s` begins at `starts[s]`, and its history ends before `ends[s]`. Its first step is the time `first_times[s]`,
which indexes any array of what depends on the time alone.
"""

import numpy as np


# pythran export subtract_moving_average(float64[], int64[], int64[], int)
def subtract_moving_average(values: np.ndarray, starts: np.ndarray, ends: np.ndarray, window: int) -> None:
    """Subtract from each history its centred moving average, and set what follows the history to zero.

    Near either end, where the window does not fit, the average goes on along the slope of its nearest half window.
    """
    for series in range(len(ends)):
        start = int(starts[series])
        count = int(ends[series]) - start
        width = max(1, min(window, count))
        sums = np.zeros(count + width + 1)
        for step in range(count):
            sums[step + 1] = sums[step] + values[start + step]
        last = max(0, count - width)
        reach = min(last, width // 2)
        early = (sums[reach + width] - sums[reach] - sums[width]) / max(1, width // 2)
        late = (sums[last + width] - sums[last] - sums[last - reach + width] + sums[last - reach]) / max(1, width // 2)
        for step in range(count):
            wanted = step - width // 2
            first = min(max(wanted, 0), last)
            slope = early if wanted < 0 else late
            values[start + step] -= (sums[first + width] - sums[first] + slope * (wanted - first)) / width
        for index in range(start + count, int(starts[series + 1])):
            values[index] = 0.0


# pythran export sum_at_knots(float64[], int64[], int64[], int64[], float64[], int64[], float64[:,:,:] order(C), float64[:,:,:] order(C))
def sum_at_knots(
    values: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    first_times: np.ndarray,
    places: np.ndarray,
    halves: np.ndarray,
    sums: np.ndarray,
    weights: np.ndarray,
) -> None:
    """Share each value of the histories between the two knots on either side of its place, by nearness.

    places: (times,) from 0 to the number of knots, which lie on a circle; or negative for none.
    halves: (times,) 0 or 1, the half of the data that each time is in.
    sums, weights: (2, series, knots) added to.
    """
    knots = sums.shape[2]
    for series in range(len(ends)):
        shift = int(first_times[series]) - int(starts[series])
        for index in range(int(starts[series]), int(ends[series])):
            place = places[index + shift]
            if place >= 0.0:
                half = int(halves[index + shift])
                left = int(place)
                right = left + 1 if left + 1 < knots else 0
                share = place - left
                sums[half, series, left] += (1.0 - share) * values[index]
                weights[half, series, left] += 1.0 - share
                sums[half, series, right] += share * values[index]
                weights[half, series, right] += share


# pythran export add_from_knots(float64[], int64[], int64[], float64[], float64[:,:] order(C))
def add_from_knots(
    values: np.ndarray, starts: np.ndarray, first_times: np.ndarray, places: np.ndarray, heights: np.ndarray
) -> None:
    """Add to every step of every series the linear interpolation of its `heights`: (series, knots)."""
    knots = heights.shape[1]
    for series in range(len(first_times)):
        shift = int(first_times[series]) - int(starts[series])
        for index in range(int(starts[series]), int(starts[series + 1])):
            place = places[index + shift]
            if place >= 0.0:
                left = int(place)
                right = left + 1 if left + 1 < knots else 0
                share = place - left
                values[index] += (1.0 - share) * heights[series, left] + share * heights[series, right]
