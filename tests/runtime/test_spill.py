"""Each job has its own spill store."""

from concurrent.futures import ThreadPoolExecutor
from threading import Event

import numpy as np

from mltool.runtime import spill
from mltool.runtime.parallel import interruptible
from mltool.runtime.run import Run

CAP = 1 << 40
VALUES = np.arange(spill.FEWEST_ROWS)


def spills(run):
    """Whether a long array goes to the run's store, on each kind of thread that the run can hand work to."""

    def is_spilled(_=None):
        kept = spill.keep(VALUES)
        assert np.array_equal(kept, VALUES)
        assert run.spill_store.holds(kept) == (kept is not VALUES)
        return kept is not VALUES

    with run.shard_workers(int, [0, 1]) as shards:
        return {is_spilled(), interruptible(is_spilled), *run.map(is_spilled, range(4)), *shards.each(is_spilled)}


def test_concurrent_jobs_neither_open_nor_close_each_others_store():
    long_job_spills, short_job_ended = Event(), Event()

    def long_job():
        run = Run(threads=2)
        with run.spill_store.for_job():
            spill.begin(CAP)
            long_job_spills.set()
            assert short_job_ended.wait(60)
            return spills(run)

    with ThreadPoolExecutor(1) as pool:
        other = pool.submit(long_job)
        assert long_job_spills.wait(60)
        run = Run(threads=2)
        try:
            with run.spill_store.for_job():
                assert spills(run) == {False}
                spill.begin(CAP)
                assert spills(run) == {True}
        finally:
            short_job_ended.set()
        assert other.result() == {True}
    assert not run.spill_store.cap
    assert not spill.is_open()
