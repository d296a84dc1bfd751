"""Text normalisation: when two spellings mean the same thing."""

import re
import unicodedata
from collections.abc import Collection

_WHOLE_NUMBER_WITH_ZEROS = re.compile(r"(-?\d+)[.,]0{1,2}")


def folded(text: str) -> str:
    """The text normalised for what saving and retyping change: case, spacing, Unicode form and a trailing `.0`."""
    if text.isascii() and text.isalnum():
        return text.lower()
    plain = " ".join(unicodedata.normalize("NFKC", text).casefold().split())
    whole = _WHOLE_NUMBER_WITH_ZEROS.fullmatch(plain)
    return whole[1] if whole else plain


def matching_name(name: str, names: Collection[str]) -> str | None:
    """The name itself, or else the only one that differs in case, spacing or word separators alone."""

    def key(text: str) -> str:
        return folded(text.replace("_", " ").replace("-", " "))

    if name in names:
        return name
    matches = [candidate for candidate in names if key(candidate) == key(name)]
    return matches[0] if len(matches) == 1 else None
