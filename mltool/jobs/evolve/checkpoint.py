"""`--checkpoint`: a search's whole state in a model file, from which it goes on exactly as it would have."""

import math
import os
import threading
import time
from typing import Any, get_type_hints

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from mltool.algorithms.registry import name_of
from mltool.algorithms.search.evaluation_cache import Evaluation
from mltool.algorithms.search.loop import SearchLoop, SearchProgress
from mltool.core.arrays import Floats
from mltool.core.errors import DataError, UsageError
from mltool.core.option_names import option
from mltool.jobs.evolve.problem import Problem
from mltool.modelfile.codec import from_plain, to_plain
from mltool.modelfile.file import ModelFile, checksum, write_model
from mltool.tables.output import Output, outside_transaction

KIND = "checkpoint"


class SavedSearch(Struct, frozen=True, forbid_unknown_fields=True):
    algorithm: str
    settings: Any
    seed: int
    problem: str  # A checksum of it.
    progress: SearchProgress
    history: Floats
    trials: dict[str, Evaluation]


class Checkpoint:
    def __init__(self, output: Output, problem: Problem, seed: int) -> None:
        self._output, self._problem, self._seed = output, problem, seed
        path = output.path
        if self._output.is_stream:
            raise UsageError(f"{option('checkpoint')} must be a file")
        goals = [problem.goals.aims, [constraint.text for constraint in problem.goals.constraints]]
        self._identity = checksum(to_plain({problem.kind: problem.identity, "goals": goals}))
        self._file = _opened(path) if os.path.exists(path) and os.path.getsize(path) else None
        self._lock, self._due = threading.Lock(), 0.0
        self.algorithm = str(self._file.content.get("algorithm")) if self._file else None
        if self._file and self._file.content.get("problem") != self._identity:
            raise DataError(f"the checkpoint {path} is of a different problem. Delete it, or name another file.")

    def restore(self, search: SearchLoop) -> None:
        if not self._file:
            return
        searcher, space = search.searcher, self._problem.space
        with self._file.checking():
            saved: SavedSearch = from_plain(self._file.content, SavedSearch)
            if (saved.algorithm, saved.settings, saved.seed) != (name_of(searcher), to_plain(searcher), self._seed):
                raise DataError(
                    f"the checkpoint {self._file.path} is of a search by {saved.algorithm} with another algorithm, "
                    f"{option('settings')} or {option('seed')}. Repeat those, or delete it."
                )
            progress, best = saved.progress, saved.progress.best
            if progress.state is not None:
                state = from_plain(progress.state, get_type_hints(searcher.start)["return"])
                progress = replace(progress, state=state)
                points, _ = searcher.ask(space, progress.state, np.random.default_rng(0))
                if points.shape[1] != space.width:
                    raise ValueError("its population does not match the problem")
            if best and (best.points.shape[1], best.values.shape[1]) != (space.width, len(self._problem.goals.aims)):
                raise ValueError("its best point does not match the problem")
        search.progress, search.history = progress, saved.history.tolist()
        if self._problem.memo:
            self._problem.memo.trials.update(saved.trials)

    def save(self, search: SearchLoop, last: bool = False) -> None:
        """After every costly evaluation and once a second otherwise, but never for over a tenth of the time."""
        with self._lock:
            started, progress, memo = time.monotonic(), search.progress, self._problem.memo
            if started < self._due and not last:
                return
            trials = memo.for_checkpoint(progress.evaluations) if memo else {}
            if trials or (progress.generations and not memo):
                searcher, history = search.searcher, np.array(search.history[: progress.generations])
                saved = SavedSearch(name_of(searcher), searcher, self._seed, self._identity, progress, history, trials)
                with outside_transaction():
                    write_model(KIND, to_plain(saved), self._output)
            pause = max(9 * (time.monotonic() - started), 0 if memo else 1)
            self._due = math.inf if last else time.monotonic() + pause


def _opened(path: str) -> ModelFile:
    try:
        if (file := ModelFile(path)).kind == KIND:
            return file
    except DataError as error:
        if "not an mltool model" not in str(error):
            raise
    raise DataError(f"{path} is not a checkpoint, and is left as it is. Name another file.")
