import os

import pytest

from mltool.core.parallel import available_cpus, ordered_map


def test_results_keep_their_order_and_few_items_are_in_flight():
    taken = []
    results = ordered_map(lambda n: n * n, (taken.append(n) or n for n in range(1000)), threads=3)
    assert next(results) == 0
    assert len(taken) < 10
    assert list(results) == [n * n for n in range(1, 1000)]


@pytest.mark.parametrize(("quota", "cpus"), [("150000 100000", 2), ("50000 100000", 1), ("max 100000", 8)])
def test_a_containers_quota_is_honoured(tmp_path, monkeypatch, quota, cpus):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8), raising=False)
    (tmp_path / "cpu.max").write_text(quota)
    assert available_cpus(tmp_path) == cpus
