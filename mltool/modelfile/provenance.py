"""How a model was made: by which version of mltool, from which data, and with which options."""

import hashlib
from contextlib import suppress
from typing import Any

import msgspec
import numpy as np
from msgspec import Struct

from mltool import __version__
from mltool.modelfile.codec import to_plain
from mltool.options.declaration import Data, Options, declared_options, flattened

WITHHELD = "(given)"
_ALWAYS_RECORDED = ("algorithm", "seed")


class Provenance(Struct, frozen=True):
    """It has no path, clock time or filter, and nothing that leaves the result alone, so a rerun has the same bytes."""

    version: str
    data_checksum: str
    options: dict[str, Any]

    @classmethod
    def of(cls, options: Options, data_checksum: str) -> "Provenance":
        return cls(__version__, data_checksum, _shaping_options(options))


def checksum_of_data(*parts: object) -> str:
    """SHA-256 of typed values, which is the same from CSV, Parquet or a DataFrame."""
    digest = hashlib.sha256()
    for part in parts:
        is_array = isinstance(part, np.ndarray)
        digest.update(np.ascontiguousarray(part).data if is_array else msgspec.json.encode(to_plain(part)))
    return digest.hexdigest()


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
        elif about.role is None:
            recorded[name] = _normalised(value) if name in ("settings", "cost") else value
    return recorded


def _normalised(pairs: dict[str, object]) -> dict[str, str]:
    """As text, in one spelling, whether the values were typed in a shell or passed from Python."""

    def as_text(value: object) -> str:
        if isinstance(value, list | tuple):
            return ",".join(map(as_text, value))
        text = "auto" if value is None else str(value).lower()
        with suppress(ValueError):
            text = f"{float(text):.15g}"
        return text

    return {name.replace("-", "_"): as_text(value) for name, value in sorted(pairs.items())}
