"""The naive Bayes family and AODE, against scikit-learn and worked cases."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace
from sklearn.naive_bayes import CategoricalNB, GaussianNB, MultinomialNB

from mltool.algorithms.bayes.aode import Aode
from mltool.algorithms.bayes.class_statistics import ClassStatistics
from mltool.algorithms.bayes.gaussian import GaussianBayes
from mltool.algorithms.bayes.multinomial import MultinomialBayes
from mltool.algorithms.bayes.naive import NaiveBayes
from mltool.algorithms.fitting import fit
from mltool.core.arrays import starts_of
from mltool.encoders.discrete import DiscreteEncoder
from mltool.encoders.variables import BinnedVariable
from mltool.interfaces.dataset import Categories, Dataset, Numbers, Words
from mltool.runtime.run import Goal, Run
from mltool.validation.held_out_loss import held_out_loss
from tests.helpers import SAMPLES, dataset_of, mixed_dataset, rows_of, write, write_rows

FAMILY = ["naive-bayes", "gaussian-nb", "multinomial-nb", "aode", "bayes-net"]
RANDOM = np.random.default_rng(0)
Y = RANDOM.choice(3, 600, p=[0.5, 0.3, 0.2])
NORMAL = RANDOM.normal(RANDOM.normal(size=(3, 4))[Y], RANDOM.uniform(0.7, 1.4, (3, 4))[Y])
COUNTS = RANDOM.poisson(RANDOM.uniform(0.1, 1.5, (3, 12))[Y]) * 1.0


def probabilities(learner, dataset, rows=None):
    return fit(learner, dataset, Run()).predict(rows or dataset)


def categories(codes, y, classes):
    columns = [Categories(f"c{i}", np.array(one, np.int32), list("abc")) for i, one in enumerate(np.transpose(codes))]
    return Dataset(columns, np.array(y, float), classes)


@pytest.mark.parametrize("learner", [GaussianBayes, NaiveBayes])
def test_normal_numbers_match_scikit_learn(learner):
    weights = np.random.default_rng(1).uniform(0.5, 1.5, len(Y))
    ours = probabilities(learner(trust=1, smoothing=1e-9), dataset_of(NORMAL, Y, 3, weights=weights))
    np.testing.assert_allclose(ours, GaussianNB().fit(NORMAL, Y, weights).predict_proba(NORMAL), atol=1e-6)


def test_counts_match_scikit_learn():
    ours = probabilities(MultinomialBayes(trust=1), dataset_of(COUNTS, Y, 3))
    np.testing.assert_allclose(ours, MultinomialNB().fit(COUNTS, Y).predict_proba(COUNTS), atol=1e-6)


@pytest.mark.parametrize("learner", [MultinomialBayes, NaiveBayes])
def test_words_match_scikit_learn(learner):
    present = COUNTS > 0
    words = Words(
        "note", starts_of(present.sum(axis=1)), np.nonzero(present)[1].astype(np.int32), list("abcdefghijklm")
    )
    ours = probabilities(learner(trust=1, smoothing=0.5), Dataset([words], Y * 1.0, 3))
    np.testing.assert_allclose(ours, MultinomialNB(alpha=0.5).fit(present, Y).predict_proba(present), atol=1e-6)


def test_categories_match_scikit_learn_where_classes_are_even():
    rows = np.concatenate([np.flatnonzero(label == Y)[:100] for label in range(3)])
    codes, y = np.minimum(COUNTS[rows], 2).astype(int), Y[rows]
    ours = probabilities(NaiveBayes(trust=1), categories(codes, y, 3))
    np.testing.assert_allclose(ours, CategoricalNB().fit(codes, y).predict_proba(codes), atol=1e-6)


@pytest.mark.parametrize("learner", [GaussianBayes, NaiveBayes])
def test_a_gap_is_as_if_the_column_were_not_there(learner):
    dataset = mixed_dataset(3)
    blanks = [Numbers("x0", np.full(400, np.nan)), Categories("colour", np.full(400, -1, np.int32), list("abcd"))]
    with_missing = replace(dataset, columns=[blanks[0], *dataset.columns[1:3], blanks[1]])
    without = replace(dataset, columns=dataset.columns[1:3])
    np.testing.assert_allclose(
        probabilities(learner(trust=1), dataset, with_missing), probabilities(learner(trust=1), without)
    )


def test_a_number_that_is_not_normal_is_read_by_its_ranges():
    x = np.column_stack([np.random.default_rng(0).uniform(0, 4, 600), NORMAL[:, 0]])
    dataset = dataset_of(x, x[:, 0].astype(int) % 2, 2)
    fitted = fit(NaiveBayes(), dataset, Run())
    assert not fitted.model.is_normal[0]
    assert (fitted.predict(dataset).argmax(axis=1) == dataset.y).mean() > 0.9


def test_copies_of_a_column_do_not_make_it_surer():
    once, copied = (dataset_of(np.tile(NORMAL[:, :1], copies), Y, 3) for copies in (1, 8))
    fitted = fit(NaiveBayes(), copied, Run())
    assert fitted.model.trust == pytest.approx(1 / 8, rel=0.3)
    best = held_out_loss(once, probabilities(NaiveBayes(trust=1), once), Goal())
    assert held_out_loss(copied, fitted.predict(copied), Goal()) < 1.01 * best


@given(st.integers(0, 400))
def test_tallies_of_batches_merge(cut):
    dataset = mixed_dataset(3)
    dataset.columns[0] = Numbers("x0", dataset.columns[0].values + 1.7e9)
    x = DiscreteEncoder.with_bags_of_words(dataset, 8).encode(dataset)
    merged = ClassStatistics.of_block(x.block(slice(0, cut))) + ClassStatistics.of_block(x.block(slice(cut, 400)))
    np.testing.assert_array_equal(merged.tokens, ClassStatistics.of_block(x).tokens)
    for label in range(3):
        values = np.array([column.values[dataset.y == label] for column in dataset.columns[:3]])
        np.testing.assert_allclose(merged.numbers.variances[label], np.nanvar(values, axis=1), rtol=1e-6)


@given(st.lists(st.integers(-30, 30) | st.just(0), min_size=1), st.integers(2, 12))
def test_ranges_hold_their_values(values, most):
    column = Numbers("x", np.array(values, float))
    [ranges], codes = BinnedVariable.fit([0], [column], most), np.empty(len(values), np.int32)
    BinnedVariable.write_codes([ranges], [column], codes[None])
    assert set(codes) == set(range(ranges.size))
    assert min(2, len(set(values))) <= ranges.size <= most
    assert ((ranges.lows[codes] <= values) & (values <= ranges.highs[codes])).all()


def test_aode_on_a_worked_case():
    rows = [(0, 0), (0, 0), (0, 1), (1, 1), (0, 1), (1, 0), (1, 0), (1, 0)]
    asked = categories([(0, 0), (0, -1), (-1, -1)], [0] * 3, 2)
    ours = probabilities(Aode(trust=1), categories(rows, [0] * 4 + [1] * 4, 2), asked)
    # Alone, by Laplace: P(a=0) is 4/6 and 2/6, and P(b=0) is 3/6 and 4/6. A child adds two rows with those shares.
    first = 4 / 6 * (2 + 2 * 3 / 6) / (3 + 2) + 3 / 6 * (2 + 2 * 4 / 6) / (2 + 2)
    second = 2 / 6 * (0 + 2 * 4 / 6) / (1 + 2) + 4 / 6 * (0 + 2 * 2 / 6) / (3 + 2)
    np.testing.assert_allclose(ours[:, 0], [first / (first + second), 4 / 6, 1 / 2])


def test_aode_sees_a_pair_that_naive_bayes_cannot():
    x = np.random.default_rng(0).normal(size=(1200, 3))
    dataset = dataset_of(x, x[:, 0] * x[:, 1] > 0, 2)
    non_missing_counts, fresh = dataset.take(slice(800)), dataset.take(slice(800, None))
    aode, naive = (
        (probabilities(one(), non_missing_counts, fresh).argmax(axis=1) == fresh.y).mean() for one in (Aode, NaiveBayes)
    )
    assert aode > 0.85 > 0.6 > naive


@pytest.mark.parametrize("name", FAMILY)
def test_words_weekdays_and_telling_gaps_are_used_and_described(mltool, name):
    random, table = np.random.default_rng(0), [["day", "note", "fee", "kind"]]
    for row in range(400):
        kind = ["plain", "weekend", "urgent", "unpaid"][row % 4]
        day = np.datetime64("2024-01-01") + 7 * random.integers(50) + (5 if kind == "weekend" else random.integers(5))
        words = [*random.choice(list("abcdefghijklmnop"), 4), "hurry" * (kind == "urgent")]
        table.append([day, " ".join(words), "" if kind == "unpaid" else random.integers(100), kind])
    report = mltool("train", write_rows("in.csv", table), "-t", "kind", "-a", name, "-o", "m.json", "--json").json
    frequencies = {(row["class"], row["trait"]): row["share"] for row in report["class_profiles"][:4]}
    assert frequencies["weekend", "day weekday=Sat"] == frequencies["urgent", "note has hurry"] == 1
    assert frequencies["unpaid", "fee is missing"] == 1
    said = rows_of(mltool("predict", "m.json", "in.csv").out)
    assert np.mean([ours[0] == row[-1] for ours, row in zip(said, table, strict=True)]) > 0.97


def test_profiles_are_in_the_users_units(mltool):
    report = mltool("train", SAMPLES / "penguins.csv", "-t", "species", "-a", "naive-bayes", "--json").json
    means = {(row["class"], row["column"]): row["mean"] for row in report["number_profiles"]}
    assert means["Gentoo", "body_mass_g"] == pytest.approx(5076.0, abs=0.1)


def test_negative_counts_are_refused(mltool):
    write("in.csv", "a,b,y\n1,0,x\n-2,3,z\n0,1,x\n4,0,z\n")
    refusal = mltool("train", "in.csv", "-t", "y", "-a", "multinomial-nb", "-s", "numbers=counts", code=3)
    assert "counts cannot be negative, as in 'a'" in refusal.err


def test_sms_spam(mltool, public_data):
    options = ["--no-header", "--no-quotes", "-t", "c1", "-a", "multinomial-nb", "--cv", 5, "--json"]
    assert mltool("train", public_data / "text" / "SMSSpamCollection", *options).json["metrics"]["accuracy"] > 0.98
