"""E-mail addresses and phone numbers, known by their form."""

from mltool.core.arrays import Mask
from mltool.tables import arrow
from mltool.tables.arrow import Values

_LETTERS = r"A-Za-z0-9\x{c0}-\x{1fff}"  # Unicode's own class takes milliseconds to compile.
_EMAIL = rf"[{_LETTERS}._%+'-]+@[{_LETTERS}-]+(?:\.[{_LETTERS}-]+)+"
_PHONE = "|".join(
    [
        r"\(?\+\d(?:[ ()./-]{0,2}\d){7,14}",  # +44 20 7946 0958
        r"(?:0{0,2}1[ .-]?)?(?:\(\d{3}\) ?|\d{3}[ .-])\d{3}[ .-]\d{4}",  # (202) 555-0143
        r"\(?0[1-9]\d{0,3}\)?[ /-]\d{3,4}[ -]?\d{3,4}",  # 020 7946 0958
        r"0[1-9](?:[ .]\d\d){4}",  # 01 99 00 12 34
    ]
)
_CONTACT = rf"{_EMAIL}|^(?:{_PHONE})(?: ?(?:x|ext\.?) ?\d+)?$"


def are_contact_details(texts: Values) -> Mask:
    """Which texts hold an e-mail address or are a phone number."""
    return arrow.matches(texts, _CONTACT)


def without_emails(texts: Values) -> Values | None:
    """The texts with each e-mail address blanked out, or None if they have none."""
    return arrow.replaced(texts, _EMAIL, " ") if arrow.matches(texts, _EMAIL).any() else None
