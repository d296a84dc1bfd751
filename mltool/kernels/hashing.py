"""Row hashes, and counter-based random numbers for wherever a result must not depend on the order of work."""

import numpy as np

ALL_BUT_SIGN = 0x7FFFFFFFFFFFFFFF
INFINITE_BITS = 0x7FF0000000000000


def mix(state: np.uint64, value: np.uint64) -> np.uint64:
    """Return the SplitMix64 finaliser of `state` advanced by `value`. Products wrap round."""
    bits = state + (value + np.uint64(1)) * np.uint64(0x1E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0x3F58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x14D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


def uniform(seed: int, position: int) -> float:
    """Return a number in [0, 1) that depends on the seed and the position alone."""
    return float(np.int64(mix(np.uint64(seed), np.uint64(position)) >> np.uint64(11))) / 9007199254740992.0


# pythran export fold_in(uint64[], uint64[])
def fold_in(hashes: np.ndarray, values: np.ndarray) -> None:
    """Mix one integer into each row's hash.

    hashes: (rows,) updated.
    values: (rows,) the integers.
    """
    for row in range(len(hashes)):
        hashes[row] = mix(hashes[row], values[row])


# pythran export fold_in_floats(uint64[], uint64[])
def fold_in_floats(hashes: np.ndarray, bits: np.ndarray) -> None:
    """Mix one float into each row's hash. Both zeros count as one value, and every NaN as infinity.

    hashes: (rows,) updated.
    bits: (rows,) the floats, viewed as unsigned integers.
    """
    for row in range(len(hashes)):
        magnitude = bits[row] & np.uint64(ALL_BUT_SIGN)
        value = bits[row] * np.uint64(magnitude > 0)
        hashes[row] = mix(hashes[row], np.uint64(INFINITE_BITS) if magnitude > np.uint64(INFINITE_BITS) else value)


# pythran export fold_in_runs(uint64[], uint8[], int64[])
def fold_in_runs(hashes: np.ndarray, data: np.ndarray, starts: np.ndarray) -> None:
    """Mix a run of bytes, such as a string, into each row's hash.

    hashes: (rows,) updated.
    data: (bytes,) the runs, end to end.
    starts: (rows + 1,) where each row's run starts in `data`.
    """
    for row in range(len(hashes)):
        state = hashes[row]
        for position in range(int(starts[row]), int(starts[row + 1])):
            state = mix(state, np.uint64(data[position]))
        hashes[row] = state
