"""How to read a table: what the user said, and what a model remembers of its training file."""

import codecs
import re

from msgspec import Struct, field

from mltool.core.errors import UsageError, quoted

_NAMED_DELIMITERS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";", "pipe": "|"}
_TYPE = re.compile(r"number|category|text|date|date:(dmy|mdy|ymd|.*%.*)")


class FileShape(Struct, frozen=True):
    """The training file, as far as it helps to read later ones."""

    names: list[str]
    header: bool
    na: list[str]
    target: str | None = None


class ReadOptions(Struct):
    header: bool | None = None  # None: expect one, and stop if the first row looks like data.
    columns: list[str] = field(default_factory=list)
    delimiter: str | None = None
    encoding: str = "utf-8"
    skip_rows: int = 0
    quotes: bool = True
    decimal: str | None = None
    na: list[str] = field(default_factory=list)
    types: dict[str, str] = field(default_factory=dict)
    where: str | None = None
    relabel: dict[str, str] = field(default_factory=dict)
    like: FileShape | None = None

    def __post_init__(self) -> None:
        if self.delimiter is not None:
            self.delimiter = _NAMED_DELIMITERS.get(self.delimiter.lower(), self.delimiter)
            if not re.fullmatch(r"[\x01-\t\x0b\x0c\x0e-!#-~]", self.delimiter):
                raise UsageError(f"--delimiter takes one ASCII character, tab or space, not {quoted(self.delimiter)}")
        try:
            "".encode(self.encoding)
        except (LookupError, ValueError):
            raise UsageError(f"there is no encoding {quoted(self.encoding)}; try cp1252, latin-1 or utf-16") from None
        self.encoding = codecs.lookup(self.encoding).name.removesuffix("-sig")
        if self.decimal not in (None, ".", ","):
            raise UsageError(f"--decimal takes . or , not {quoted(self.decimal)}")
        for kind in self.types.values():
            if not _TYPE.fullmatch(kind):
                raise UsageError(f"--type takes number, category, text, date or date:FORMAT, not {quoted(kind)}")
        if self.columns and self.header is None:
            self.header = False
