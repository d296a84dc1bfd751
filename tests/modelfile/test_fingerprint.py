import numpy as np
import pytest
from msgspec.structs import replace

from mltool.interfaces.dataset import Numbers
from mltool.modelfile.fingerprint import Fingerprint, row_hashes
from tests.helpers import write_rows


def hashed(values):
    return row_hashes([Numbers("x", np.asarray(values, float))], np.zeros(len(values)))


def as_format_1(fingerprint):
    return replace(fingerprint, distinct=None)


@pytest.mark.parametrize(("trained", "new"), [(40, 40), (100, 2000), (5000, 100), (5000, 2000)])
def test_independent_rows_are_not_taken_for_training_rows(trained, new):
    random = np.random.default_rng(0)
    for kinds in np.geomspace(4, 1e6, 60).astype(int):
        for draw in (lambda rows, top=kinds: random.integers(top, size=rows), lambda rows: random.zipf(1.2, rows)):
            assert Fingerprint.of(hashed(draw(trained))).share_seen(hashed(draw(new))) == 0


@pytest.mark.parametrize("rows", [300, 20_000])
@pytest.mark.parametrize("copies", [1, 1.6, 2, 3])
def test_overlap_is_noticed_however_often_the_training_file_was_appended(rows, copies):
    fingerprint = Fingerprint.of(hashed(np.resize(np.arange(rows), int(copies * rows))))
    assert fingerprint.distinct_rows == rows
    assert rows - 64 < as_format_1(fingerprint).distinct_rows <= rows
    assert fingerprint.share_seen(hashed(np.arange(rows // 2) + 0.75 * rows)) == pytest.approx(0.5, abs=0.07)
    assert fingerprint.share_seen(hashed(np.arange(rows) + rows)) == 0


def names(random, rows):
    return np.where(random.random(rows) < 0.7, random.integers(300, size=rows), random.integers(300, 10**6, rows))


def test_format_1_allows_for_new_categories_that_hash_alike():
    random = np.random.default_rng(0)
    trained, new = names(random, 5000), names(random, 2000)
    fingerprint = as_format_1(Fingerprint.of(hashed(trained)))
    assert fingerprint.share_seen(hashed(np.where(np.isin(new, trained), new, -1))) == 0
    assert fingerprint.share_seen(hashed(trained)) == 1


@pytest.mark.parametrize("ages", [1, 300])
def test_rare_names_neither_fake_an_overlap_nor_hide_one(mltool, ages):
    random = np.random.default_rng(0)
    for path in ("train.csv", "test.csv"):
        rows = random.integers([4000, ages, 2], size=(4000, 3))
        write_rows(path, [["name", "age", "y"], *([f"n{name}", age, y] for name, age, y in rows)])
    mltool("train", "train.csv", "-t", "y", "-a", "baseline", "-o", "m.json")
    assert "trained the model" not in mltool("evaluate", "m.json", "test.csv").err
    assert "100% of these rows trained the model" in mltool("evaluate", "m.json", "train.csv").err
