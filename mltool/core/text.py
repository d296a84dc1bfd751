"""When two spellings mean the same thing."""

import re
import unicodedata

_WHOLE_NUMBER_WITH_ZEROS = re.compile(r"(-?\d+)[.,]0{1,2}")


def folded(text: str) -> str:
    """The text without what saving and retyping change: case, spacing, accent encoding, a trailing `.0`."""
    plain = " ".join(unicodedata.normalize("NFC", text).casefold().split())
    whole = _WHOLE_NUMBER_WITH_ZEROS.fullmatch(plain)
    return whole[1] if whole else plain
