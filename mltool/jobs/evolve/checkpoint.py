"""Checkpoints: a search's whole state in a model file, from which it resumes exactly as it would have gone on."""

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
from mltool.interfaces.searcher import Searcher
from mltool.jobs.evolve.problem import Problem
from mltool.modelfile.codec import from_plain, to_plain
from mltool.modelfile.file import ModelFile, checksum, write_model
from mltool.tables.output import Output, outside_transaction

KIND = "checkpoint"


class SavedSearch(Struct, frozen=True, forbid_unknown_fields=True):
    """The content of a checkpoint file."""

    algorithm: str
    settings: Any
    seed: int
    problem: str  # A checksum of the problem's identity and goals.
    progress: SearchProgress
    history: Floats
    trials: dict[str, Evaluation]


class Checkpoint:
    """Saves a search to one file, and restores it. A file that holds anything else is never overwritten."""

    def __init__(self, output: Output, problem: Problem, seed: int) -> None:
        self._output = output
        self._problem = problem
        self._seed = seed
        path = output.path
        if self._output.is_stream:
            raise UsageError(f"{option('checkpoint')} must be a file")
        goals = [problem.goals.objective_texts, [constraint.text for constraint in problem.goals.constraints]]
        self._problem_checksum = checksum(to_plain({problem.kind: problem.identity, "goals": goals}))
        self._file = _open_checkpoint(path) if os.path.exists(path) and os.path.getsize(path) else None
        self._lock = threading.Lock()
        self._next_save_time = 0.0
        self.algorithm = str(self._file.content.get("algorithm")) if self._file else None
        if self._file and self._file.content.get("problem") != self._problem_checksum:
            raise DataError(f"the checkpoint {path} is of a different problem. Delete it, or name another file.")

    def restore(self, search: SearchLoop) -> None:
        """Put the saved progress and evaluations into a new search. Do nothing if there is no file yet."""
        if not self._file:
            return
        searcher = search.searcher
        with self._file.checking():
            saved: SavedSearch = from_plain(self._file.content, SavedSearch)
            if (saved.algorithm, saved.settings, saved.seed) != (name_of(searcher), to_plain(searcher), self._seed):
                raise DataError(
                    f"the checkpoint {self._file.path} is of a search by {saved.algorithm} with another algorithm, "
                    f"{option('settings')} or {option('seed')}. Repeat those, or delete it."
                )
            progress = self._decoded_progress(saved.progress, searcher)
        search.progress = progress
        search.history = saved.history.tolist()
        if self._problem.cache:
            self._problem.cache.trials.update(saved.trials)

    def _decoded_progress(self, progress: SearchProgress, searcher: Searcher) -> SearchProgress:
        """Decode the searcher's own state, and check that the stored arrays have the problem's dimensions."""
        if progress.best:
            self._problem.resume_with(progress.best.points.shape[1])
        space = self._problem.space
        if progress.state is not None:
            state_type = get_type_hints(searcher.start)["return"]
            progress = replace(progress, state=from_plain(progress.state, state_type))
            points, _ = searcher.ask(space, progress.state, np.random.default_rng(0))
            if points.shape[1] != space.width:
                raise ValueError("its population does not match the problem")
        best = progress.best
        objectives = len(self._problem.goals.objectives)
        if best and (best.points.shape[1] != space.width or best.values.shape[1] != objectives):
            raise ValueError("its best point does not match the problem")
        return progress

    def save(self, search: SearchLoop, *, last: bool = False) -> None:
        """Write the search's state, if a save is due or this is the `last` one.

        One is due after every expensive evaluation, or else once a second, but saving never takes over a tenth of the
        time.
        """
        with self._lock:
            started = time.monotonic()
            progress = search.progress
            cache = self._problem.cache
            if started < self._next_save_time and not last:
                return
            trials = cache.for_checkpoint(progress.evaluations) if cache else {}
            if trials or (progress.generations and not cache):
                searcher = search.searcher
                history = np.array(search.history[: progress.generations])
                saved = SavedSearch(
                    algorithm=name_of(searcher),
                    settings=searcher,
                    seed=self._seed,
                    problem=self._problem_checksum,
                    progress=progress,
                    history=history,
                    trials=trials,
                )
                with outside_transaction():
                    write_model(KIND, to_plain(saved), self._output)
            pause = max(9 * (time.monotonic() - started), 0 if cache else 1)
            self._next_save_time = math.inf if last else time.monotonic() + pause


def _open_checkpoint(path: str) -> ModelFile:
    """Open a checkpoint file, and refuse any other file."""
    try:
        if (file := ModelFile(path)).kind == KIND:
            return file
    except DataError as error:
        if "not an mltool model" not in str(error):
            raise
    raise DataError(f"{path} is not a checkpoint, and is left as it is. Name another file.")
