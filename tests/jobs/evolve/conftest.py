import pytest

from mltool.algorithms.search import solver
from mltool.runtime.helper_process import HelperProcess


class SharedProcess(HelperProcess):
    is_stuck = False

    def ask(self, *arguments):
        self.is_stuck = True
        reply = super().ask(*arguments)
        self.is_stuck = False
        return reply

    def close(self):
        if self.is_stuck:
            super().close()


@pytest.fixture(scope="module")
def solver_processes():
    started = []
    yield started
    for process in started:
        HelperProcess.close(process)


@pytest.fixture(autouse=True)
def one_solver_process(solver_processes, monkeypatch):
    """The solver's process takes far longer to start than these problems do to solve, so a module's tests share one."""

    def shared(*arguments):
        if not solver_processes or solver_processes[-1].is_stuck:
            solver_processes.append(SharedProcess(*arguments))
        return solver_processes[-1]

    monkeypatch.setattr(solver, "HelperProcess", shared)
