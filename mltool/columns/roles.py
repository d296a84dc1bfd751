"""Columns that cannot help a model or that identify people, and are set aside unless the user insists."""

import re
from collections.abc import Sequence

import numpy as np

from mltool.columns.row_numbers import predicts_target
from mltool.core.arrays import Floats, are_whole, is_constant, min_and_max
from mltool.interfaces.dataset import Categories, Column, Dataset, Dates, Numbers, Words
from mltool.tables import arrow
from mltool.tables.cells.cells import Cells
from mltool.tables.cells.contacts import are_contact_details
from mltool.tables.cells.missing import MISSING_NUMBER, MISSING_TEXT
from mltool.tables.cells.words import is_prose
from mltool.tables.columnar import UNNAMED_INDEX

IDENTIFIER = "identifier"
ROW_NUMBER = "row number"
MIN_ROWS_TO_TELL = 20  # In fewer rows, any column may happen to be all different.
MIN_PEOPLE = 10
MAX_ROWS_PER_KEY = 20  # A value with more rows than this, on average, is a much-repeated code.
_KEY_NAME = re.compile(r"(?i:(^|[^a-z])(u?u?id|guid|key)([^a-z]|$))|[a-z](Id|ID|No|Key)$")
_INDEX_NAME = re.compile(r"(?i)^(row|rownames?|#|no\.?|index|idx|unnamed.*|__index_level.*)$")
# These match a name in lower case, with a blank between its words.
_PERSON = (
    "(customer|cust|client|user|member|patient|person|employee|emp|staff|student|pupil|participant|respondent|subject"
    "|subscriber|account|acct|applicant|candidate|borrower|buyer|donor|guest|visitor|passenger|driver|player|voter"
    "|login|handle|owner|assignee)"
)
_PERSON_NAME = re.compile(rf"(^| )({_PERSON}|first|last|full|given|family|sur) ?name$")
_PERSON_KEY = re.compile(rf"(^| )({_PERSON} ?(u?u?id|key|no|nr|nbr|num|number|ref)|ssn|mrn|passport|iban)$")
_PERSON_NOUN = re.compile(rf"^{_PERSON}( ?code)?$")
_PHONE_NAME = re.compile(
    r"(phone|(^| )(tel|telefone?|mobile|cell|fax|contact|msisdn|whatsapp))( ?(no|nr|num|number|home|work))?$"
)
_MEASURE_NAME = re.compile(
    r"(?i)(^|[^a-z])(age|year|month|week|day|hour|minute|second|time|period|step|t|x)s?([^a-z]|$)"
)


def _spaced(name: str) -> str:
    return " ".join(re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower()))


def _is_named_like_key(name: str) -> bool:
    return bool(_KEY_NAME.search(name) or _INDEX_NAME.search(name))


def _is_named_like_person(name: str) -> bool:
    words = _spaced(name)
    return any(pattern.search(words) for pattern in (_PERSON_NAME, _PERSON_KEY, _PERSON_NOUN))


def is_named_like_identifier(name: str) -> bool:
    """Whether a column is named like a key or a person, as `store_id`, `index`, `patient` and `surname` are."""
    return _is_named_like_key(name) or _is_named_like_person(name)


def _are_keys_of_people(name: str, distinct: int, rows: int) -> bool:
    """Whether a column is named like a person's key or name, and has enough distinct values to be one.

    A bare noun with many rows to each value, such as `client` or `subject`, is more often a kind of thing.
    """
    is_kind = _PERSON_NOUN.search(_spaced(name)) and rows > MAX_ROWS_PER_KEY * distinct
    return _is_named_like_person(name) and distinct >= MIN_PEOPLE and not is_kind


def _are_keys(name: str, distinct: int, rows: int) -> bool:
    """Whether a column is named like a key, and its values are mostly distinct."""
    if _KEY_NAME.search(name) and distinct >= max(MIN_ROWS_TO_TELL, rows / 2):
        return True
    return _is_named_like_key(name) and distinct > 2 and distinct >= 0.9 * rows


def identifies_people(cells: Cells) -> bool:
    """Whether cells that are neither numbers nor dates are contact details, or the keys or names of people."""
    is_value = ~cells.distinct.among(MISSING_NUMBER)
    distinct = int(is_value.sum())
    rows = int(cells.distinct.counts[is_value].sum())
    sample = arrow.strings([text for text in cells.distinct.sample(200) if text.lower() not in MISSING_NUMBER])
    is_sentence = arrow.matches(sample, r"([^\s\d(+]\S*\s+){4}")  # One that mentions an address is still text.
    is_contact = are_contact_details(sample) & ~is_sentence
    if _PHONE_NAME.search(_spaced(cells.name)):
        is_contact |= arrow.matches(sample, r"^([^A-Za-z]*\d){7}")
    if 2 * is_contact.sum() > len(sample):
        return True
    is_sentences = _PERSON_NOUN.search(_spaced(cells.name)) and is_prose(cells)  # As the subjects of messages are.
    return _are_keys_of_people(cells.name, distinct, rows) and not is_sentences


def is_text_identifier(cells: Cells) -> bool:
    """Whether cells that are neither numbers, dates nor prose identify their rows, or people."""
    counts = cells.distinct.counts[~cells.distinct.among(MISSING_TEXT)]
    distinct = len(counts)
    rows = int(counts.sum())
    if _are_keys(cells.name, distinct, rows) or identifies_people(cells):
        return True
    if distinct < max(MIN_ROWS_TO_TELL, rows / 2):
        return False
    codes = [text for text in cells.distinct.sample() if text.lower() not in MISSING_TEXT]
    are_serial_numbers = len(set(map(len, codes))) == 1 and all(
        re.fullmatch(r"(?=\S*\d)\S{6,}", code) for code in codes
    )
    return are_serial_numbers or distinct >= 0.95 * rows


def is_identifier(cells: Cells) -> bool:
    """Whether cells that are neither numbers nor dates are an identifier. Prose is only if it identifies people."""
    return identifies_people(cells) if is_prose(cells) else is_text_identifier(cells)


def reason_to_set_aside(column: Column) -> str | None:
    """Why a column is no useful feature, such as "constant" or `IDENTIFIER`; None if it may be one."""
    if column.name.startswith(UNNAMED_INDEX):
        return IDENTIFIER
    if isinstance(column, Numbers):
        low, high = min_and_max(column.values)
        if low > high:
            return "empty"
        if is_constant(column.values):  # Beside missing values, one value still says that a box was ticked.
            return None if np.isnan(column.values).any() else "constant"
        return None if isinstance(column, Dates) else _identifies_rows(column, low, high)
    if isinstance(column, Categories):
        if not column.categories:
            return "empty"
        return "constant" if column.counts().max() == len(column.codes) else None
    return None if column.vocabulary else "no word occurs twice"


def is_measurement(column: Column, reason: str | None, features: Sequence[Column], target: Dataset) -> bool:
    """Whether a column that was set aside for the look of its numbers alone adds to what the features predict."""
    if reason not in (IDENTIFIER, ROW_NUMBER) or not isinstance(column, Numbers):
        return False
    is_named = is_named_like_identifier(column.name) or _PHONE_NAME.search(_spaced(column.name))
    return not (reason == IDENTIFIER and is_named) and predicts_target(column, features, target)


def _identifies_rows(column: Numbers, low: float, high: float) -> str | None:
    if not are_whole(column.values):
        return None
    if _PHONE_NAME.search(_spaced(column.name)) and np.nanmedian(column.values) >= 1e6 and _end_in_any_digit(column):
        return IDENTIFIER
    is_epoch = any(low / unit >= 1e9 and high / unit < 2.2e9 for unit in (1, 1e3, 1e6, 1e9))
    # Long, and all of one length, as phone and account numbers are.
    is_long = low >= 1e9 and len(f"{low:.0f}") == len(f"{high:.0f}") and not is_epoch
    if is_long or is_named_like_identifier(column.name):
        known = column.values[~np.isnan(column.values)]
        distinct = _count_distinct(known)
        rows = len(known)
        if _are_keys_of_people(column.name, distinct, rows) or _are_keys(column.name, distinct, rows):
            return IDENTIFIER
        are_many = distinct >= max(MIN_ROWS_TO_TELL, rows / MAX_ROWS_PER_KEY)
        return IDENTIFIER if is_long and are_many and _end_in_any_digit(column) else None
    return _counts_rows(column, low, high)


def _count_distinct(values: Floats) -> int:
    return 1 + int(np.count_nonzero(np.diff(np.sort(values))))


def _end_in_any_digit(column: Numbers) -> bool:
    """Whether most values end in a digit other than 0. Large measurements are usually rounded."""
    return bool(np.count_nonzero(column.values % 10 == 0) < np.count_nonzero(column.values % 10 > 0))


def _counts_rows(column: Numbers, low: float, high: float) -> str | None:
    """`ROW_NUMBER` if the values are distinct whole numbers that nearly fill their range, and otherwise None."""
    values = column.values
    span = high - low + 1
    if span < 0.9 * len(values) or np.isnan(values).any():
        return None
    if (
        _MEASURE_NAME.search(column.name)
        or 1800 <= low <= high <= 2200
        or not MIN_ROWS_TO_TELL <= len(values) == _count_distinct(values)
    ):
        return None
    # A split leaves holes in the numbering. Measurements this dense would repeat by chance.
    is_dense = len(values) ** 2 >= 20 * span and span <= 20 * len(values)
    is_dense |= low < span / 10 and np.mean(np.diff(values) == 1) > 0.9  # As in the sample of a long table.
    return ROW_NUMBER if is_dense and (low <= 10 * span / len(values) or len(values) > 200) else None


def is_repeating_key(column: Column) -> bool:
    """Whether a column is a high-cardinality key such as `customer_id`, which a model can memorise."""
    if not _is_named_like_key(column.name) or isinstance(column, Words):
        return False
    values = column.values if isinstance(column, Numbers) else column.codes
    return len(set(values[:5000].tolist())) >= MIN_ROWS_TO_TELL
