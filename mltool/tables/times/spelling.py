"""Spelling new times as a column's own are, by working out what each of their words and numbers stands for."""

import re
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta

Field = Callable[[datetime], str]

_TOKEN = re.compile(r"\d+|[^\W\d]+|.")
_HALF_DAY = re.compile(r"[ap]m\b", re.IGNORECASE)
_WORDS = ["%b", "%B", "%a", "%A", "%p"]
_RUNS = ["%Y%m%d", "%Y%m"]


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
    if code in _WORDS:
        return [
            lambda time: f"{time:{code}}",
            lambda time: f"{time:{code}}".lower(),
            lambda time: f"{time:{code}}".upper(),
        ]
    return [lambda time: f"{time:{code}}", lambda time: str(int(f"{time:{code}}"))]


def _parts(text: str, order: str | None) -> list[str]:
    """What may be in a text like this one, in the order in which to try them."""
    if re.search(r"(?i)w\d", text):
        return ["%G", "%V"]
    if re.search(r"(?i)q\d", text):
        return ["quarter", "%Y", "%y"]
    has_day = len(re.findall(r"\d+", text)) > 1 or re.fullmatch(r"\D*\d{4}\D*", text)
    date = {"dmy": ["%d", "%m", "%y"], "mdy": ["%m", "%d", "%y"], "ymd": ["%y", "%m", "%d"]}.get(
        order or "", ["%m", "%d", "%y"]
    )
    clock = ["%I" if _HALF_DAY.search(text) else "%H", "%M", "%S", "fraction"]
    return [*_RUNS, "%Y", *_WORDS, "ordinal", *(date if has_day else ["%y"]), *clock]


def speller(texts: Sequence[str], times: Sequence[int], order: str | None) -> Field | None:
    """From some examples, the last of which is the latest. None if they fit no one pattern."""
    last = _TOKEN.findall(texts[-1])
    examples = [(_TOKEN.findall(text), moment(time)) for text, time in zip(texts, times, strict=True)]
    examples = [(tokens, time) for tokens, time in examples if len(tokens) == len(last)]
    unused, choices = _parts(texts[-1], order), []
    for index, token in enumerate(last):
        for part in unused if token.isalnum() else ():
            forms = _forms(part, len(token))
            if fitting := [form for form in forms if all(form(time) == tokens[index] for tokens, time in examples)]:
                unused.remove(part)
                if part in ("%b", "%B") and "%m" in unused:
                    unused.remove("%m")
                choices.append((part, fitting, fitting[0] is not forms[0]))
                break
        else:
            if token.isdigit() and any(tokens[index] != token for tokens, _ in examples):
                return None
            choices.append(("", [lambda _, token=token: token], False))  # type: ignore[misc]
    # Where examples such as 10/12 cannot tell, a day or month is padded as the other one is.
    is_bare = any(is_unusual for part, _, is_unusual in choices if part in ("%d", "%m"))
    fields = [fitting[-1 if is_bare and part in ("%d", "%m") else 0] for part, fitting, _ in choices]
    return lambda time: "".join(field(time) for field in fields)
