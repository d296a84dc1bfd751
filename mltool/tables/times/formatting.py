"""Inferring a date format from examples, by working out what each of their words and numbers stands for."""

import re
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from functools import partial
from typing import NamedTuple

TimeFormatter = Callable[[datetime], str]

_TOKEN = re.compile(r"\d+|[^\W\d]+|.")
_HALF_DAY = re.compile(r"[ap]m\b", re.IGNORECASE)
_MONTH_NAME = re.compile(r"jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec", re.IGNORECASE)
_WORD_CODES = ["%b", "%B", "%a", "%A", "%p"]
_RUN_TOGETHER_CODES = ["%Y%m%d", "%Y%m", "%G%V"]


def to_datetime(milliseconds: int) -> datetime:
    """The time that is so many milliseconds after the start of 1970."""
    return datetime(1970, 1, 1) + timedelta(milliseconds=milliseconds)


class _Token(NamedTuple):
    """A word, number or separator of a format."""

    code: str  # Empty for literal text.
    forms: list[TimeFormatter]  # Those that fit every example.
    is_unusual: bool  # Whether the code's usual form does not fit.


def _ordinal(time: datetime) -> str:
    return {1: "st", 2: "nd", 3: "rd"}.get(time.day % 10 if time.day // 10 != 1 else 0, "th")


def _forms(code: str, width: int) -> list[TimeFormatter]:
    """The ways to write one part of a time, the usual one first."""
    if code == "quarter":
        return [lambda time: str((time.month + 2) // 3)]
    if code == "fraction":
        return [lambda time: f"{time.microsecond:06}000"[:width]]
    if code == "ordinal":
        return [_ordinal]
    styles = (str, str.lower, str.upper) if code in _WORD_CODES else (str, lambda digits: str(int(digits)))
    return [partial(_styled, code, style) for style in styles]


def _styled(code: str, style: Callable[[str], str], time: datetime) -> str:
    return style(f"{time:{code}}")


def _candidate_codes(text: str, order: str | None) -> list[str]:
    """The format codes that a text like this one may hold, in the order in which to try them."""
    if re.search(r"(?i)w\d", text):
        return ["%G", "%V"]
    if re.search(r"(?i)q\d", text):
        return ["quarter", "%Y", "%y"]
    date = [{"d": "%d", "m": "%m", "y": "%y"}[letter] for letter in order or "mdy"]
    if _MONTH_NAME.search(text):
        date = ["%y"] if len(re.findall(r"\d+", text)) == 1 else [code for code in date if code != "%m"]
    clock = ["%I" if _HALF_DAY.search(text) else "%H", "%M", "%S", "fraction"]
    return [*_RUN_TOGETHER_CODES, "%Y", *_WORD_CODES, "ordinal", *date, *clock]


def infer_formatter(texts: Sequence[str], times: Sequence[int], order: str | None) -> TimeFormatter | None:
    """A function that formats a time as `texts` show their `times`, or None if they fit no one format.

    The last example is the latest. `order` is that of day, month and year, such as "dmy".
    """
    examples = [(_TOKEN.findall(text), to_datetime(time)) for text, time in zip(texts, times, strict=True)]
    # The fullest, since some programs leave out a time of midnight.
    last = max((tokens for tokens, _ in reversed(examples)), key=len)
    examples = [(tokens, time) for tokens, time in examples if len(tokens) == len(last)]
    unused = _candidate_codes("".join(last), order)
    choices = []
    for index, token in enumerate(last):
        for code in unused if token.isalnum() else ():
            forms = _forms(code, len(token))
            if fitting := [form for form in forms if all(form(time) == tokens[index] for tokens, time in examples)]:
                unused = [other for other in unused if other not in code + code.replace("%Y", "%y")]
                choices.append(_Token(code, fitting, is_unusual=fitting[0] is not forms[0]))
                break
        else:
            if (token.isdigit() or not token.isascii()) and any(tokens[index] != token for tokens, _ in examples):
                return None
            choices.append(_Token("", [partial(_styled, token.replace("%", "%%"), str)], is_unusual=False))
    # Where examples such as 10/12 cannot tell, a day or month is padded as the other one is.
    is_unpadded = any(choice.is_unusual for choice in choices if choice.code in ("%d", "%m"))
    fields = [choice.forms[-1 if is_unpadded and choice.code in ("%d", "%m") else 0] for choice in choices]
    return lambda time: "".join(field(time) for field in fields)
