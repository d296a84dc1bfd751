from tests.helpers import write
from tests.kernels.twins import exports_of, spy_on


def test_reward_kernels(mltool, monkeypatch):
    mltool("policy", write("maze.txt", "slip: 0.2\nS.G\n.#X\n"))  # So that the modules to spy in are loaded.
    called = spy_on(monkeypatch, "rewards")
    for agent in ("sarsa", "q-learning"):
        mltool("policy", "maze.txt", "-a", agent, "-s", "episodes=20")
    assert called == exports_of("rewards")
