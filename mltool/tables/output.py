"""Outputs that appear whole or not at all."""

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
_DESCRIPTOR = re.compile(r"/dev/(stderr|fd/\d+)|/proc/self/fd/\d+")
_waiting = ContextVar[dict[Path, Path]]("waiting")  # Finished temporaries and their targets, inside `together`.


def is_standard_output(path: str | None) -> bool:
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
        if self.target.exists():
            found = self.target.stat()
            self.is_stream = not stat.S_ISREG(found.st_mode)
            if not self.is_stream and any(os.path.samestat(found, source) for source in inputs):
                raise UsageError(f"{path} is also an input. Write to another file.")
        if not self.is_stream and not os.access(self.target.parent, os.W_OK):
            cause = "is not writable" if self.target.parent.is_dir() else "does not exist"
            raise MltoolError(f"cannot write {path}: its folder {cause}")

    def open_stream(self) -> IO[bytes]:
        if is_standard_output(self.path):
            return open(sys.stdout.fileno(), "wb", closefd=False)
        return open(self.path, "ab")


def distinct_outputs(paths: Sequence[str | None], inputs: Sequence[os.stat_result]) -> list[Output | None]:
    outputs = [Output(path, inputs) if path else None for path in paths]
    refuse_same_file(outputs)
    return outputs


def refuse_same_file(outputs: Iterable[Output | None]) -> None:
    taken = [output for output in outputs if output and output.path != os.devnull]
    for first, second in combinations(taken, 2):
        if first.target == second.target:
            raise UsageError(f"two outputs cannot be the same file, {second.path}")


@contextmanager
def writing(outputs: Sequence[Output], hold_streams: bool = False) -> Iterator[list[IO[bytes]]]:
    """Files that replace the outputs together, once the block has ended well.

    Pipes and devices are written to at once, or at the end with `hold_streams`.
    """
    staged: dict[Path, Path] = {}
    try:
        with ExitStack() as stack:
            yield [stack.enter_context(_opened(output, staged, hold_streams)) for output in outputs]
        if (waiting := _waiting.get(None)) is None:
            _publish(staged)
        else:
            waiting.update(staged)
            staged.clear()
    except BrokenPipeError:
        raise
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else error
        raise MltoolError(f"cannot write {', '.join(output.path for output in outputs)}: {cause}") from None
    finally:
        for temporary in staged:
            temporary.unlink(missing_ok=True)


@contextmanager
def together() -> Iterator[None]:
    """Whatever files are written in the block replace the old ones at its end, or not at all."""
    staged: dict[Path, Path] = {}
    token = _waiting.set(staged)
    try:
        yield
        _publish(staged)
    finally:
        _waiting.reset(token)
        for temporary in staged:
            temporary.unlink(missing_ok=True)


@contextmanager
def _opened(output: Output, staged: dict[Path, Path], hold_streams: bool) -> Iterator[IO[bytes]]:
    if not output.is_stream:
        temporary = output.target.with_name(f".{output.target.name[:100]}.{os.urandom(6).hex()}.tmp")
        staged[temporary] = output.target
        with temporary.open("xb") as file:
            with suppress(FileNotFoundError):
                shutil.copymode(output.target, temporary)
            yield file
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


def _publish(staged: dict[Path, Path]) -> None:
    """An interruption between two renames must not leave old files beside new ones, so the rest follow."""
    try:
        for temporary, target in staged.items():
            temporary.replace(target)
    except KeyboardInterrupt:
        _publish({temporary: target for temporary, target in staged.items() if temporary.exists()})
        raise
