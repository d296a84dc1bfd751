"""Counting the bits of a word."""

import numpy as np


def bit_count(word: np.uint64) -> int:
    """Return the number of set bits (the population count). Compilers turn this into one instruction."""
    pairs = word - ((word >> np.uint64(1)) & np.uint64(0x5555555555555555))
    nibbles = (pairs & np.uint64(0x3333333333333333)) + ((pairs >> np.uint64(2)) & np.uint64(0x3333333333333333))
    octets = (nibbles + (nibbles >> np.uint64(4))) & np.uint64(0x0F0F0F0F0F0F0F0F)
    return int((octets * np.uint64(0x0101010101010101)) >> np.uint64(56))
