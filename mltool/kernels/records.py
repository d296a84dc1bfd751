"""Where the records of delimited text end. Arrow parses the cells; it reports neither lines nor bad quotes."""

import numpy as np

MINUS = 45
SLASH = 47
ZERO = 48
COLON = 58
QUOTE = 34
NEWLINE = 10
RETURN = 13
SPACE = 32
TAB = 9
STRIDE = 32
WELL_FORMED = 0
OPEN_QUOTE = 1
TEXT_AFTER_QUOTE = 2


def is_padding(byte: int, delimiter: int) -> bool:
    """Return whether a byte is white space that may pad a cell."""
    return byte == SPACE or (byte == TAB and delimiter != TAB)


def is_boundary(byte: int, delimiter: int) -> bool:
    """Return whether a byte ends a cell."""
    return byte == delimiter or byte == NEWLINE or byte == RETURN


def skip_padding(data: np.ndarray, position: int, step: int, delimiter: int) -> int:
    """Return the first position that holds no padding, going one way from `position`."""
    while 0 <= position < len(data) and is_padding(int(data[position]), delimiter):
        position += step
    return position


def is_cell_edge(data: np.ndarray, position: int, step: int, delimiter: int) -> bool:
    """Return whether only padding lies between `position` and the edge of its cell, looking one way."""
    edge = skip_padding(data, position, step, delimiter)
    if edge < 0 or edge == len(data) or (delimiter == SPACE and edge != position):
        return True
    return is_boundary(int(data[edge]), delimiter)


def ends_line(data: np.ndarray, position: int) -> bool:
    """Return whether the byte at `position` is the last of a line ending."""
    if int(data[position]) == RETURN:
        return position + 1 < len(data) and int(data[position + 1]) != NEWLINE
    return int(data[position]) == NEWLINE


def special_key(byte: np.uint8) -> np.uint8:
    """Return a key that is at most SPACE for quotes and control codes alone: one bit swaps the quote with the space."""
    return np.uint8(byte ^ np.uint8(QUOTE ^ SPACE))


def next_special(data: np.ndarray, position: int) -> int:
    """Return the position of the next quote or control code, or the end of the data."""
    while position + STRIDE <= len(data):
        least = special_key(data[position])
        for ahead in range(STRIDE):  # A few vector instructions.
            one = special_key(data[position + ahead])
            least = one if one < least else least
        if least <= SPACE:
            break
        position += STRIDE
    while position < len(data) and special_key(data[position]) > SPACE:
        position += 1
    return position


# pythran export scan(uint8[], int, bool, int32[], int32[])
def scan(data: np.ndarray, delimiter: int, quoting: bool, record_ends: np.ndarray, line_counts: np.ndarray) -> tuple:
    """Find where each whole record ends.

    data: (bytes,) text that starts at a record.
    record_ends: (at least records,) written: the offset after each.
    line_counts: (at least records,) written: the number of lines up to there.

    Returns the number of records, what is wrong with the next one, and whether a quoted cell was padded.
    """
    records = 0
    line = 0
    in_quotes = False
    padded = False
    position = next_special(data, 0)
    while position < len(data):
        if int(data[position]) == QUOTE and quoting:
            if not in_quotes:
                in_quotes = is_cell_edge(data, position - 1, -1, delimiter)
                padded = padded or (in_quotes and position > 0 and is_padding(int(data[position - 1]), delimiter))
            elif position + 1 < len(data) and int(data[position + 1]) == QUOTE:
                position += 1
            elif is_cell_edge(data, position + 1, 1, delimiter):
                in_quotes = False
            else:
                return records, TEXT_AFTER_QUOTE, padded
        elif ends_line(data, position):
            line += 1
            if not in_quotes:
                record_ends[records] = position + 1
                line_counts[records] = line
                records += 1
        position = next_special(data, position + 1)
    return records, OPEN_QUOTE if in_quotes else WELL_FORMED, padded


# pythran export any_leading_zero(uint8[], int)
def any_leading_zero(data: np.ndarray, delimiter: int) -> bool:
    """Return whether a cell after the first starts with a zero and a digit, other than as a date or a time does.

    data: (bytes,) delimited text.

    The loop has no branch and stays in bytes, so that the compiler turns it into vector instructions.
    """
    separator = np.uint8(delimiter)
    found = np.uint8(0)
    for position in range(len(data) - 3):
        before = data[position]
        after = data[position + 3]
        # Line ends, blanks, quotes and the comma all come before the minus sign in ASCII.
        starts_cell = np.uint8(before < MINUS) | np.uint8(before == separator)
        has_zero = np.uint8(data[position + 1] == ZERO) & np.uint8(data[position + 2] >= ZERO)
        is_no_date = np.uint8(after != SLASH) & np.uint8(after != MINUS) & np.uint8(after != COLON)
        found = np.uint8(found | (starts_cell & has_zero & is_no_date))
    return bool(found)
