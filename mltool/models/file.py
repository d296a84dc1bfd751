"""The envelope of every model file: one JSON object with a version, a kind and a checksum."""

import os
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial, reduce
from io import BufferedReader
from pathlib import Path
from typing import Any

import msgspec

from mltool.core.errors import DataError, UsageError
from mltool.tables.output import Output, writing

FORMAT_VERSION = 1
MAX_BYTES = 2 << 30
FEW_PARTS, PIECE_LENGTH = 64, 1 << 16


def _number(text: str) -> float:
    """Tools such as jq turn 1.0 into 1, which must not count as a change."""
    value = float(text)
    return int(value) if value.is_integer() and abs(value) < 2**53 else value


_DECODER = msgspec.json.Decoder(dict[str, Any], float_hook=_number)
_VALUE_DECODER = msgspec.json.Decoder(float_hook=_number)
_encode_sorted = partial(msgspec.json.encode, order="sorted")


def _pieces(
    value: Any, encode: Callable[[Any], bytes], order: Callable[[Any], Iterable[str]] = list
) -> Iterator[bytes]:
    """Its JSON. The long strings of packed arrays go a piece at a time, since each whole copy of them takes long."""
    if isinstance(value, str) and len(value) > PIECE_LENGTH:
        yield b'"'
        yield from (encode(value[start : start + PIECE_LENGTH])[1:-1] for start in range(0, len(value), PIECE_LENGTH))
        yield b'"'
    elif isinstance(value, dict) and 0 < len(value) <= FEW_PARTS:
        for index, key in enumerate(order(value)):
            yield b"%s%s:" % (b"," if index else b"{", encode(key))
            yield from _pieces(value[key], encode, order)
        yield b"}"
    elif isinstance(value, list) and 0 < len(value) <= FEW_PARTS and isinstance(value[0], dict):
        for index, item in enumerate(value):
            yield b"," if index else b"["
            yield from _pieces(item, encode, order)
        yield b"]"
    else:
        yield encode(value)


def checksum(content: dict[str, Any]) -> str:
    """Of the values alone, whatever the spacing and the order of keys. It finds accidents, not forgery."""
    return _checksum(content, lambda value: _encode_sorted(_VALUE_DECODER.decode(msgspec.json.encode(value))))


def _checksum(content: dict[str, Any], encode: Callable[[Any], bytes]) -> str:
    return f"{reduce(lambda total, piece: zlib.crc32(piece, total), _pieces(content, encode, sorted), 0):08x}"


def write_model(kind: str, content: dict[str, Any], output: Output) -> None:
    content = {"format_version": FORMAT_VERSION, "kind": kind, **content}
    with writing([output]) as [file]:
        file.write(b"{\n")
        for key, value in content.items():
            file.write(b'"%s": ' % key.encode())
            file.writelines(_pieces(value, msgspec.json.encode))
            file.write(b",\n")
        file.write(b'"checksum": "%s"\n}\n' % checksum(content).encode())


def _starts_like_json(file: BufferedReader) -> bool:
    return file.peek(64).lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"{")


def looks_like_a_model(path: str) -> bool:
    """A pipe is left unread, and so is never one."""
    if not (os.path.isfile(path) and os.access(path, os.R_OK)):
        return False
    with Path(path).open("rb") as file:
        return _starts_like_json(file)


class ModelFile:
    def __init__(self, path: str) -> None:
        self.path = path
        try:
            with Path(path).open("rb") as file:
                self.identity = os.fstat(file.fileno())
                if not _starts_like_json(file):
                    raise DataError(f"{path} is not an mltool model. The model comes first, then the data.")
                if self.identity.st_size > MAX_BYTES:
                    raise DataError(f"{path} is past the limit of {MAX_BYTES >> 30} GB for a model")
                data = file.read().removeprefix(b"\xef\xbb\xbf")
        except OSError as error:
            raise DataError(f"cannot read the model {path}: {error.strerror}") from None
        with self.checking():
            self.content = _DECODER.decode(data)
            version = self.content.get("format_version")
            if version is None:
                raise DataError(f"{path} is not an mltool model")
            if version != FORMAT_VERSION:
                raise DataError(
                    f"{path} has format version {version}, and this mltool reads {FORMAT_VERSION}. Upgrade mltool."
                )
            if self.content.pop("checksum", None) != _checksum(self.content, _encode_sorted):
                raise ValueError("it was changed after training")
            del self.content["format_version"]
            self.kind = str(self.content.pop("kind"))

    def refuse_forecast(self) -> None:
        if self.kind == "forecast":
            raise DataError(
                f"{self.path} records the forms that `forecast` fitted, and cannot be applied to rows. "
                "Run `mltool forecast` on the latest history, with --backtest K to measure it."
            )

    @contextmanager
    def checking(self) -> Iterator[None]:
        """Whatever goes wrong in making sense of the content is the file's fault."""
        try:
            yield
        except (ValueError, TypeError, LookupError, ArithmeticError, RecursionError, UsageError) as error:
            raise DataError(f"the model {self.path} is damaged: {error}") from None
