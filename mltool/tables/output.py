"""Atomic writes: output files appear whole or not at all."""

import os
import re
import shutil
import stat
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from itertools import combinations
from pathlib import Path
from typing import IO

from mltool.core.errors import MltoolError, UsageError

_STANDARD_OUTPUT = ("-", "/dev/stdout", "/dev/fd/1")
_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_DESCRIPTOR = re.compile(r"/dev/(stderr|fd/\d+)|/proc/self/fd/\d+")

Staged = dict[Path, Path]  # Temporary files, and the target that each is to replace.
_transaction = ContextVar[Staged | None]("transaction", default=None)


def is_standard_output(path: str | None) -> bool:
    """Whether the path is `-` or another name of standard output."""
    return path in _STANDARD_OUTPUT


class Output:
    """A destination, checked before the work begins."""

    def __init__(self, path: str, inputs: Iterable[os.stat_result] = ()) -> None:
        self.path = path
        self.is_stream = is_standard_output(path) or bool(_DESCRIPTOR.fullmatch(path))
        self.target = Path(os.path.realpath(path))  # A link keeps pointing at the new file.
        if self.is_stream:
            return
        if self.target.is_dir():
            raise MltoolError(f"cannot write {path}: it is a folder")
        if path.lower().endswith(_WORKBOOKS):
            raise UsageError(f"cannot write {path}: mltool writes no workbooks. Name a table .csv, and a model .json.")
        if self.target.exists():
            found = self.target.stat()
            self.is_stream = not stat.S_ISREG(found.st_mode)
            if not self.is_stream and any(os.path.samestat(found, source) for source in inputs):
                raise UsageError(f"{path} is also an input. Write to another file.")
        if not self.is_stream and not os.access(self.target.parent, os.W_OK):
            cause = "is not writable" if self.target.parent.is_dir() else "does not exist"
            raise MltoolError(f"cannot write {path}: its folder {cause}")

    def open_stream(self) -> IO[bytes]:
        """Open standard output, a pipe or a device, which cannot be replaced atomically."""
        if is_standard_output(self.path):
            return open(sys.stdout.fileno(), "wb", closefd=False)
        return open(self.path, "ab")


def refuse_same_file(outputs: Iterable[Output]) -> None:
    """Raise an error if two outputs are the same file."""
    taken = [output for output in outputs if output.path != os.devnull]
    for first, second in combinations(taken, 2):
        if first.target == second.target:
            raise UsageError(f"two outputs cannot be the same file, {second.path}")


@contextmanager
def writing(outputs: Sequence[Output], hold_streams: bool = False) -> Iterator[list[IO[bytes]]]:
    """Open temporary files that replace the outputs once the block, and any transaction round it, succeeds.

    Pipes and devices are written to at once, or at the end of the block with `hold_streams`.
    """
    with (
        output_transaction() as staged,
        naming_failure(", ".join(output.path for output in outputs)),
        ExitStack() as stack,
    ):
        yield [stack.enter_context(_opened(output, staged, hold_streams)) for output in outputs]


@contextmanager
def output_transaction() -> Iterator[Staged]:
    """A transaction: the files written in the block replace the old ones at its end, all or none.

    One inside another is part of it: the outermost commits, and a failure in any discards all that is staged.
    """
    outer = _transaction.get()
    staged: Staged = {} if outer is None else outer
    token = _transaction.set(staged)
    try:
        yield staged
        if outer is None:
            _publish(staged)
    except BaseException:
        _remove(staged)
        staged.clear()
        raise
    finally:
        _transaction.reset(token)


@contextmanager
def outside_transaction() -> Iterator[None]:
    """Leave the current transaction, to write a file that must outlast a failed run."""
    token = _transaction.set(None)
    try:
        yield
    finally:
        _transaction.reset(token)


@contextmanager
def naming_failure(destination: str) -> Iterator[None]:
    """Turn the system's error into one that says what could not be written. A closed pipe is no failure."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else error
        raise MltoolError(f"cannot write {destination}: {cause}") from None


@contextmanager
def _opened(output: Output, staged: Staged, hold_streams: bool) -> Iterator[IO[bytes]]:
    if not output.is_stream:
        temporary = _temporary_beside(output.target)
        staged[temporary] = output.target
        with temporary.open("xb") as file:
            _copy_permissions(output.target, file.fileno())
            yield file
            file.flush()
            os.fsync(file.fileno())  # Or a power cut could leave the new name on an empty file.
    elif hold_streams:
        import tempfile

        with tempfile.TemporaryFile() as held:
            yield held
            held.seek(0)
            with output.open_stream() as stream:
                shutil.copyfileobj(held, stream)
    else:
        with output.open_stream() as stream:
            yield stream


def _temporary_beside(target: Path) -> Path:
    return target.with_name(f".{target.name[:100]}.{os.urandom(6).hex()}.tmp")


def _copy_permissions(source: Path, descriptor: int) -> None:
    """Give an open file the mode, group and owner of `source`, each where this process may set it."""
    if not source.exists():
        return
    old = source.stat()
    with suppress(PermissionError):
        os.fchmod(descriptor, stat.S_IMODE(old.st_mode))
    for owner, group in ((-1, old.st_gid), (old.st_uid, -1)):
        with suppress(OSError):
            os.fchown(descriptor, owner, group)


def _publish(staged: Staged) -> None:
    """Rename each temporary to its target. If one fails or a signal comes, put the old files back."""
    # A single rename is atomic, and needs no backup.
    backups = {target: _temporary_beside(target) for target in staged.values() if len(staged) > 1 and target.is_file()}
    created = [target for target in staged.values() if not target.exists()]
    try:
        for temporary, target in staged.items():
            with naming_failure(str(target)):
                if target in backups:
                    _back_up(target, backups[target])
                temporary.replace(target)
    except BaseException:
        _remove(created)
        _restore(backups)
        raise
    _remove(backups.values())


def _back_up(target: Path, backup: Path) -> None:
    try:
        backup.hardlink_to(target)  # Readers find a file under the target's name at every moment.
    except OSError:  # Some file systems have no links, and Linux refuses one to another user's file.
        target.replace(backup)


def _restore(backups: dict[Path, Path]) -> None:
    for target, backup in backups.items():
        with suppress(OSError):  # It was not made yet; or it cannot be put back, and stays as the only copy.
            backup.replace(target)
            backup.unlink(missing_ok=True)  # A rename between two links to one file leaves both.


def _remove(paths: Iterable[Path]) -> None:
    for path in paths:
        with suppress(OSError):
            path.unlink()
