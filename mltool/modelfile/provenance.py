"""How a model was made: by which version of mltool, from which data, and with which options."""

import re
import zlib
from contextlib import suppress
from typing import Any

import msgspec
import numpy as np
from msgspec import Struct

from mltool import __version__
from mltool.core.arrays import EXACT_INTEGERS
from mltool.modelfile.codec import to_plain
from mltool.options.declaration import Data, Options, declared_options, flattened

WITHHELD = "(given)"
_ALWAYS_RECORDED = ("algorithm", "seed")
_NUMBERS_AS_TEXT = ("threshold", "components", "min_support", "min_confidence")


class Provenance(Struct, frozen=True):
    """It has no path, clock time or filter, and nothing that leaves the result alone, so a rerun has the same bytes."""

    version: str
    data_checksum: str
    options: dict[str, Any]

    @classmethod
    def of(cls, options: Options, data_checksum: str) -> "Provenance":
        return cls(__version__, data_checksum, _shaping_options(options))


def checksum_of_data(*parts: object) -> str:
    """CRC-32 of typed values, which is the same from CSV, Parquet or a DataFrame. It finds changes, not forgery."""
    crc = 0
    for part in parts:
        if isinstance(part, np.ndarray):
            crc = zlib.crc32(str(part.shape).encode(), crc)  # Or a value could move to the next array unnoticed.
            crc = zlib.crc32(np.ascontiguousarray(part).data, crc)
        else:
            crc = zlib.crc32(msgspec.json.encode(to_plain(part)), crc)
    return f"{crc:08x}"


def _shaping_options(options: Options) -> dict[str, Any]:
    declared = declared_options(type(options))
    recorded: dict[str, Any] = {}
    for name, value in flattened(options).items():
        about = declared[name]
        is_given = value != about.default or (name in _ALWAYS_RECORDED and value is not None)
        if not (is_given and about.option.shapes_model) or about.option.is_positional:
            continue
        if about.role is Data or name == "where":  # A filter may quote a person.
            recorded[name] = WITHHELD
        elif name == "join":
            recorded[name] = dict.fromkeys(value, WITHHELD)
        elif about.role is None:
            recorded[name] = _in_one_spelling(name, value)
    return recorded


def _in_one_spelling(name: str, value: Any) -> Any:
    """An option's value, the same whether it came from a shell, a config file or Python."""
    if name in ("settings", "cost"):
        return {key: _setting_text(value[key]) for key in sorted(value)}
    if isinstance(value, int) and value >= EXACT_INTEGERS:
        return str(value)
    if name in ("types", "relabel"):
        return dict(sorted(value.items()))
    if name == "tune_over":
        return {key: _setting_text(values) for key, values in value.items()}
    if name == "target" and isinstance(value, list):
        return ",".join(value)
    if name in _NUMBERS_AS_TEXT and not value.isdecimal():  # For `components`, 1 is not 1.0.
        with suppress(ValueError):
            return repr(float(value))
    return value


def _setting_text(value: object) -> str:
    if isinstance(value, list | tuple):
        return ",".join(map(_setting_text, value))
    if value is None or isinstance(value, bool):
        return "auto" if value is None else str(value).lower()
    return "".join(map(_shortest, re.split("([,:])", str(value))))


def _shortest(text: str) -> str:
    """A number in its shortest exact spelling. Other text stays as it is."""
    with suppress(ValueError):
        return text if text.isdecimal() else repr(float(text)).removesuffix(".0")
    return text
