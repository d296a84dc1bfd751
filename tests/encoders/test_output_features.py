import numpy as np
import pytest

from mltool.core.arrays import starts_of
from mltool.encoders.discrete import DiscreteEncoder
from mltool.encoders.linear import CompactLinearEncoder, LinearEncoder
from mltool.encoders.neural import NeuralEncoder
from mltool.encoders.passthrough import PassthroughEncoder
from mltool.encoders.points import PointEncoder
from mltool.encoders.polynomial import PolynomialEncoder
from mltool.encoders.target_encoding import TargetEncoder
from mltool.encoders.tree import TreeEncoder
from mltool.interfaces.dataset import Categories, Dataset, Dates, Numbers, Words

RANDOM = np.random.default_rng(0)
ROWS = 300
PLAN = RANDOM.integers(0, 3, ROWS).astype(np.int32)
HAS_WORD = RANDOM.random((ROWS, 2)) < 0.4
AGE = np.where(RANDOM.random(ROWS) < 0.1, np.nan, RANDOM.normal(40, 10, ROWS))
DAY = RANDOM.integers(19_000, 19_400, ROWS) * 1.0
DATASET = Dataset(
    [
        Dates("joined", DAY),
        Categories("plan", PLAN, ["basic", "plus", "pro"]),
        Words("note", starts_of(HAS_WORD.sum(axis=1)), np.nonzero(HAS_WORD)[1].astype(np.int32), ["late", "refund"]),
        Numbers("age", AGE),
    ],
    HAS_WORD[:, 1] * 1.0,
    classes=2,
)
TRUTH = {"plan=plus": PLAN == 1, "note has refund": HAS_WORD[:, 1], "age": AGE, "joined": DAY}


def polynomial(dataset):
    return PolynomialEncoder.of(CompactLinearEncoder.fit(dataset), dataset, degree=2, interactions=True, knots=1)


@pytest.mark.parametrize(
    ("fit", "dense"),
    [
        (LinearEncoder.fit, lambda x: x.dense()),
        (polynomial, lambda x: x.dense()),
        (NeuralEncoder.fit, lambda x: x[:]),
        (PointEncoder.fit, lambda x: x[:]),
    ],
)
def test_each_column_of_a_matrix_holds_what_its_feature_names(fit, dense):
    encoder = fit(DATASET)
    features, matrix = encoder.output_features(DATASET), dense(encoder.encode(DATASET))
    assert len(features) == matrix.shape[1]
    assert all(feature.column == DATASET.columns[feature.source].name for feature in features)
    assert all(feature.name.startswith(feature.column) for feature in features)
    names = [feature.name for feature in features]
    for name, truth in TRUTH.items():
        known = ~np.isnan(truth)
        assert np.corrcoef(matrix[known, names.index(name)], truth[known])[0, 1] > 0.95


def test_products_hinges_and_missing_indicators_have_their_kinds():
    kinds = {feature.name.split(" past ")[0]: feature.kind for feature in polynomial(DATASET).output_features(DATASET)}
    assert (kinds["joined * age"], kinds["age^2"], kinds["age"]) == ("product", "product", "hinge")
    assert (kinds["age=(gap)"], kinds["joined weekday=Mon"]) == ("missing_indicator", "one_hot")


@pytest.mark.parametrize("kind", [TreeEncoder, TargetEncoder])
def test_tree_features_agree_with_their_descriptions(kind):
    encoder = kind.fit(DATASET)
    features = encoder.output_features(DATASET)
    for encoded in (encoder.encode(DATASET), encoder.encode_training(DATASET)):
        assert [feature.source for feature in features] == [feature.source for feature in encoded]
    index = [feature.name for feature in features].index("plan")
    assert [features[index].categories[int(code)] for code in encoded[index].values] == [
        ["basic", "plus", "pro"][code] for code in PLAN
    ]
    assert (features[-1].kind == "target_encoding") == (kind is TargetEncoder)


def test_discrete_features_label_every_token():
    encoder = DiscreteEncoder.with_bags_of_words(DATASET, bins=4)
    labels = [label for one in encoder.output_features(DATASET) for label in one.categories or [one.name]]
    tokens = dict(zip(labels, encoder.encode(DATASET).tokens.dense(), strict=True))
    for name in ("plan=plus", "note has refund"):
        np.testing.assert_array_equal(tokens[name], TRUTH[name])


def test_passthrough_features_are_the_columns():
    features = PassthroughEncoder().output_features(DATASET)
    assert [feature.kind for feature in features] == ["date", "category", "text", "number"]
