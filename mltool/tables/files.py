"""Opening input: from a path, a folder, a glob or `-` to streams of bytes."""

import glob
import os
import shutil
import sys
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from mltool.core.errors import DataError, UsageError
from mltool.core.option_names import option
from mltool.runtime.run import Run

# A file's first bytes say what it is, whatever its name, and also when it comes through a pipe.
_COMPRESSIONS = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": "zstd", **{b"BZh%d" % n: "bz2" for n in range(1, 10)}}
_REFUSED = {
    b"PK\x03\x04": "is a spreadsheet or a zip archive. Save it as CSV, or unpack it",
    b"\xd0\xcf\x11\xe0": "is a spreadsheet. Save it as CSV",
    b"\xfd7zXZ": "is compressed with xz. Pipe it through `xz -dc`",
    b"SQLite format": "is a database. Export the table as CSV",
}
_TABLE_SUFFIXES = {".csv", ".tsv", ".parquet", ".pq"}


def expand(data: str) -> list[str]:
    """The files that a path, a folder or a glob stands for, in name order."""
    if os.path.isdir(data):
        found = [
            str(path)
            for path in Path(data).iterdir()
            if _TABLE_SUFFIXES & {suffix.lower() for suffix in path.suffixes[-2:]} and path.name[0] not in "._"
        ]
        if not found:
            raise DataError(f"the folder {data} has no .csv, .tsv or .parquet file. Name others by a quoted glob.")
        return sorted(found)
    if data == "-" or os.path.exists(data):
        return [data]
    if not (found := sorted(glob.glob(data, recursive=True))):
        raise DataError(f"{data}: no such file")
    return found


class InputFile:
    """A file or a pipe. A pipe is copied to an unnamed temporary file unless it is read only once."""

    def __init__(self, path: str, once: bool = False) -> None:
        self.label = "standard input" if path == "-" else path
        if path == "-" and (sys.stdin is None or sys.stdin.isatty()):
            raise DataError("nothing is piped to standard input")
        try:
            file: Any = sys.stdin.buffer if path == "-" else open(path, "rb")  # noqa: SIM115
        except OSError as error:
            raise DataError(f"cannot read {path}: {error.strerror}") from None
        magic = file.peek(16)
        for start, advice in _REFUSED.items():
            if magic.startswith(start):
                raise DataError(f"{self.label} {advice}.")
        self.is_parquet = magic.startswith(b"PAR1")
        self.compression = next((name for start, name in _COMPRESSIONS.items() if magic.startswith(start)), None)
        self.identity = os.fstat(file.fileno())
        self._path = path
        self._open_file = None
        self._is_on_worker = False
        if path != "-" and file.seekable():
            file.close()  # A folder may have more files than a process can keep open.
        else:
            self._open_file = file if once and not self.is_parquet else _copy_to_temporary_file(file)
        self.can_reopen = self._open_file is not file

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
        stream = self.open()
        if self.compression or encoding != "utf-8":
            stream = pa.PythonFile(stream, "r")
        if self.compression:
            stream = pa.CompressedInputStream(stream, self.compression)
        return stream if encoding == "utf-8" else pa.transcoding_input_stream(stream, encoding, "utf-8")


def input_files(data: str, run: Run, once: bool = False) -> list[InputFile]:
    """The files that `data` stands for. With `once`, a pipe is streamed, and cannot be read again."""
    paths = expand(data)
    if run.cluster and (pipes := [path for path in paths if path == "-" or not os.path.isfile(os.path.realpath(path))]):
        name = "standard input" if pipes[0] == "-" else pipes[0]
        raise UsageError(
            f"workers cannot read {name}. Give a file on shared storage, or leave out {option('scheduler')}."
        )
    return [InputFile(path, once) for path in paths]


def _copy_to_temporary_file(pipe: IO[bytes]) -> IO[bytes]:
    import tempfile

    copy = tempfile.TemporaryFile()  # noqa: SIM115
    shutil.copyfileobj(pipe, copy, 1 << 20)
    copy.flush()
    return copy


def identities(data: str | None) -> list[os.stat_result]:
    """The `stat` of each file that `data` stands for, so that no output replaces one."""
    return [os.stat(path) for path in expand(data) if path != "-"] if data else []
