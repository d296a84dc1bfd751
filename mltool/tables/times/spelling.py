"""Spelling new times as a column's own are, by working out what each of their words and numbers stands for."""

import re
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from functools import partial

Field = Callable[[datetime], str]

_TOKEN = re.compile(r"\d+|[^\W\d]+|.")
_HALF_DAY = re.compile(r"[ap]m\b", re.IGNORECASE)
_MONTH_NAME = re.compile(r"jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec", re.IGNORECASE)
_WORDS = ["%b", "%B", "%a", "%A", "%p"]
_RUNS = ["%Y%m%d", "%Y%m", "%G%V"]


def moment(milliseconds: int) -> datetime:
    return datetime(1970, 1, 1) + timedelta(milliseconds=milliseconds)


def _ordinal(time: datetime) -> str:
    return {1: "st", 2: "nd", 3: "rd"}.get(time.day % 10 if time.day // 10 != 1 else 0, "th")


def _forms(code: str, width: int) -> list[Field]:
    """The ways to write one part of a time, the usual one first."""
    if code == "quarter":
        return [lambda time: str((time.month + 2) // 3)]
    if code == "fraction":
        return [lambda time: f"{time.microsecond:06}000"[:width]]
    if code == "ordinal":
        return [_ordinal]
    styles = (str, str.lower, str.upper) if code in _WORDS else (str, lambda digits: str(int(digits)))
    return [partial(_styled, code, style) for style in styles]


def _styled(code: str, style: Callable[[str], str], time: datetime) -> str:
    return style(f"{time:{code}}")


def _parts(text: str, order: str | None) -> list[str]:
    """What may be in a text like this one, in the order in which to try them."""
    if re.search(r"(?i)w\d", text):
        return ["%G", "%V"]
    if re.search(r"(?i)q\d", text):
        return ["quarter", "%Y", "%y"]
    date = [{"d": "%d", "m": "%m", "y": "%y"}[letter] for letter in order or "mdy"]
    if _MONTH_NAME.search(text):
        date = ["%y"] if len(re.findall(r"\d+", text)) == 1 else [part for part in date if part != "%m"]
    clock = ["%I" if _HALF_DAY.search(text) else "%H", "%M", "%S", "fraction"]
    return [*_RUNS, "%Y", *_WORDS, "ordinal", *date, *clock]


def speller(texts: Sequence[str], times: Sequence[int], order: str | None) -> Field | None:
    """From some examples, the last of which is the latest. None if they fit no one pattern."""
    examples = [(_TOKEN.findall(text), moment(time)) for text, time in zip(texts, times, strict=True)]
    # The fullest, since some programs leave out a time of midnight.
    last = max((tokens for tokens, _ in reversed(examples)), key=len)
    examples = [(tokens, time) for tokens, time in examples if len(tokens) == len(last)]
    unused, choices = _parts("".join(last), order), []
    for index, token in enumerate(last):
        for part in unused if token.isalnum() else ():
            forms = _forms(part, len(token))
            if fitting := [form for form in forms if all(form(time) == tokens[index] for tokens, time in examples)]:
                unused = [other for other in unused if other not in part + part.replace("%Y", "%y")]
                choices.append((part, fitting, fitting[0] is not forms[0]))
                break
        else:
            if token.isdigit() and any(tokens[index] != token for tokens, _ in examples):
                return None
            choices.append(("", [partial(_styled, token.replace("%", "%%"), str)], False))
    # Where examples such as 10/12 cannot tell, a day or month is padded as the other one is.
    is_bare = any(is_unusual for part, _, is_unusual in choices if part in ("%d", "%m"))
    fields = [fitting[-1 if is_bare and part in ("%d", "%m") else 0] for part, fitting, _ in choices]
    return lambda time: "".join(field(time) for field in fields)
