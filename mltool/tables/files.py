"""Opening input: from a file or a pipe to its format and its bytes."""

import io
import os
import re
import shutil
import sys
from contextlib import suppress
from typing import IO, Any, cast

import pyarrow as pa

from mltool.core.errors import DataError, UsageError
from mltool.core.option_names import option
from mltool.runtime.run import Run
from mltool.tables.batch import FileKind
from mltool.tables.data_file import DataFile
from mltool.tables.folders import expand
from mltool.tables.limits import TEXT_EXPANSION

# A file's first bytes say what it is, whatever its name, and also when it comes through a pipe.
_COMPRESSIONS = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": "zstd", **{b"BZh%d" % n: "bz2" for n in range(1, 10)}}
_KINDS: dict[bytes, FileKind] = {
    rb"PAR1": "parquet",
    rb"ARROW1\x00|\xff{4}": "arrow",
    rb"PK\x03\x04|\xd0\xcf\x11\xe0": "workbook",
    rb'(\xef\xbb\xbf)?\s*\{\s*("[^\n]*"\s*:|\})': "jsonl",
}
_REFUSED = {
    rb"\xfd7zXZ": "is compressed with xz. Pipe it through `xz -dc`",
    rb"SQLite format|(?s:.{8})DUCK[^ -~]": "is a database. Export the table as CSV",
    rb"Obj\x01|ORC[\x00-\x08\x11]|FEA1\x00": "is Avro, ORC or Feather 1. Export the table as Parquet",
    rb'(\xef\xbb\xbf)?\s*\[\s*\{\s*"': "is a JSON array. Pipe it through `jq -c '.[]'`",
}
HEAD_BYTES = 4096
READ_AHEAD_BYTES = 128 << 10  # More than Arrow takes from a compressed file before it needs to.


class _Decompressed(io.RawIOBase):
    """The bytes of a compressed file, up to the limit on its expansion."""

    def __init__(self, file: "InputFile") -> None:
        self._file = file
        self._raw = file.open()
        self._stream = pa.CompressedInputStream(pa.PythonFile(self._raw, "r"), file.compression)
        self._expanded = 0

    def readable(self) -> bool:
        return True

    def read(self, size: int | None = -1) -> bytes:
        if size is None or size < 0:
            return self.readall()
        data = self._stream.read(size)
        self._expanded += len(data)
        TEXT_EXPANSION.check(self._file.label, size=self._file.size, expanded=self._expanded)
        return data

    def head(self) -> bytes:
        """The first bytes. Reading goes on while the file expands too fast, to meet the limit before any parsing."""
        head = b""
        with suppress(OSError):  # Whoever reads the table will say that it is damaged.
            head = self.read(HEAD_BYTES)
            while (self._raw.tell() - READ_AHEAD_BYTES) * TEXT_EXPANSION.ratio < self._expanded and self.read(1 << 18):
                pass
        return head


class InputFile:
    """A file or a pipe. A pipe is copied to an unnamed temporary file unless it is read only once."""

    def __init__(self, file_or_path: DataFile | str, once: bool = False) -> None:
        found = DataFile(file_or_path) if isinstance(file_or_path, str) else file_or_path
        path = found.path
        self.partition = found.partition
        self.table_schema = found.schema
        self.label = "standard input" if path == "-" else path
        if path == "-" and (sys.stdin is None or sys.stdin.isatty()):
            raise DataError("nothing is piped to standard input")
        try:
            file: Any = sys.stdin.buffer if path == "-" else open(path, "rb")  # noqa: SIM115
        except OSError as error:
            raise DataError(f"cannot read {path}: {error.strerror}") from None
        head = file.peek(HEAD_BYTES)[:HEAD_BYTES]
        self.kind = _kind_of(head, self.label)
        self.compression = next((name for start, name in _COMPRESSIONS.items() if head.startswith(start)), None)
        self.identity = os.fstat(file.fileno())
        self._path = path
        self._open_file = None
        self._is_on_worker = False
        if path != "-" and file.seekable():
            file.close()  # A folder may have more files than a process can keep open.
        else:
            self._open_file = file if once and self.is_text and not self.compression else _copy_to_temporary_file(file)
        self.can_reopen = self._open_file is not file
        self.size = (os.fstat(self._open_file.fileno()) if self._open_file else self.identity).st_size
        if self.compression:
            self.kind = _kind_of(_Decompressed(self).head(), self.label)
            if self.kind not in ("text", "jsonl"):
                raise DataError(f"{self.label} is compressed, and only text may be. Unpack it.")

    @property
    def is_text(self) -> bool:
        """Whether the file is plain text, with no format of its own."""
        return self.kind == "text"

    @property
    def has_free_layout(self) -> bool:
        """Whether the format declares no columns, so that its rows may hold anything."""
        return self.kind in ("text", "workbook")

    def __getstate__(self) -> dict[str, Any]:
        """Pickle with an absolute path, since a worker has another working folder."""
        return {
            **vars(self),
            "_path": self._path if self._is_on_worker else os.path.realpath(self._path),
            "_is_on_worker": True,
        }

    def open(self) -> IO[bytes]:
        """The file's raw bytes, from the start."""
        if self._is_on_worker and not (
            os.access(self._path, os.R_OK) and os.path.getsize(self._path) == self.identity.st_size
        ):
            raise DataError(f"a worker does not see the same file at {self._path}. Put it on shared storage.")
        if self._open_file is None:
            return open(self._path, "rb")
        if not self.can_reopen:
            return self._open_file
        os.lseek(self._open_file.fileno(), 0, os.SEEK_SET)
        return open(self._open_file.fileno(), "rb", closefd=False)

    def open_text(self, encoding: str) -> IO[bytes]:
        """The file's text as UTF-8 bytes."""
        stream = cast(IO[bytes], _Decompressed(self)) if self.compression else self.open()
        if encoding == "utf-8":
            return stream
        return pa.transcoding_input_stream(pa.PythonFile(stream, "r"), encoding, "utf-8")


def _kind_of(head: bytes, label: str) -> FileKind:
    for pattern, advice in _REFUSED.items():
        if re.match(pattern, head):
            raise DataError(f"{label} {advice}.")
    return next((kind for pattern, kind in _KINDS.items() if re.match(pattern, head)), "text")


def input_files(data: str, run: Run, once: bool = False) -> list[InputFile]:
    """The files that `data` stands for. With `once`, a pipe is streamed, and cannot be read again."""
    files = expand(data)
    paths = [file.path for file in files]
    if run.cluster and (pipes := [path for path in paths if path == "-" or not os.path.isfile(os.path.realpath(path))]):
        name = "standard input" if pipes[0] == "-" else pipes[0]
        raise UsageError(
            f"workers cannot read {name}. Give a file on shared storage, or leave out {option('scheduler')}."
        )
    return [InputFile(file, once) for file in files]


def _copy_to_temporary_file(pipe: IO[bytes]) -> IO[bytes]:
    import tempfile

    copy = tempfile.TemporaryFile()  # noqa: SIM115
    shutil.copyfileobj(pipe, copy, 1 << 20)
    copy.flush()
    return copy


def identities(data: str | None) -> list[os.stat_result]:
    """The `stat` of each file that `data` stands for, so that no output replaces one."""
    return [os.stat(file.path) for file in expand(data) if os.path.exists(file.path)] if data else []
