from mltool.runtime.parallel import ordered_map


def test_results_keep_their_order_and_few_items_are_in_flight():
    taken = []
    results = ordered_map(lambda n: n * n, (taken.append(n) or n for n in range(1000)), threads=3)
    assert next(results) == 0
    assert len(taken) < 10
    assert list(results) == [n * n for n in range(1, 1000)]
