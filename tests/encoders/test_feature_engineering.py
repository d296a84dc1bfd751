from pathlib import Path

import numpy as np
import pytest
from msgspec.structs import replace
from sklearn.linear_model import Ridge

from mltool.algorithms.ensembles.boosting import Boosting
from mltool.algorithms.fitting import fit
from mltool.encoders.codes import CodeEncoding
from mltool.encoders.formulas import Formula, Step
from mltool.encoders.strings import COMPONENTS, StringEncoder
from mltool.encoders.target_encoding import stored_one_hot, summands_of
from mltool.encoders.tfidf import PENALTY, TfIdf, ridge_weights, singular_vectors
from mltool.interfaces.dataset import LARGE_ROWS, Categories, Dataset, Numbers
from mltool.interfaces.explainer import Background
from mltool.modelfile.codec import from_plain, to_plain
from mltool.runtime.run import Run

ROWS = 2000
RANKS = ["junior", "senior", "chief", "trainee"]
TRADES = ["nurse", "driver", "teacher", "plumber", "analyst", "welder", "baker", "pilot", "clerk", "guard"]
TITLES = [f"{rank} {trade}" for rank in RANKS for trade in TRADES]


def mixed(rows=ROWS, classes=0):
    """A ratio, a code, a pair of categories and a title all count, and the last column does not."""
    random = np.random.default_rng(0)
    debt, income, noise = np.exp(random.normal(size=(3, rows)))
    shop, month, day, title = (random.integers(0, size, rows).astype(np.int32) for size in (80, 11, 11, 40))
    y = (
        2.0 * (debt / income > 1)
        + random.normal(size=80)[shop]
        + random.normal(size=(11, 11))[month, day]
        + title // 10
    )
    y += 0.3 * random.normal(size=rows)
    columns = [
        Numbers("debt", debt),
        Numbers("income", income),
        Numbers("shop", shop * 7.0),
        Categories("month", month, list("abcdefghijk")),
        Categories("day", day, list("abcdefghijk")),
        Categories("title", title, TITLES),
        Numbers("noise", noise),
    ]
    return Dataset(columns, (y.argsort().argsort() * classes // rows * 1.0) if classes else y, classes)


def engineered(dataset):
    encoder = Boosting().fit_encoder(dataset)
    return [feature for part in encoder.parts for feature in part.output_features(dataset)]


def matrix_of(features):
    return np.array([feature.values for feature in features])


def test_planted_features_are_found_and_lower_the_loss():
    table = mixed(3000)
    train, test = table.take(slice(ROWS)), table.take(slice(ROWS, None))
    names = {feature.name for feature in engineered(train)}
    assert {"shop target encoding", "title score", "title embedding 12"} <= names
    assert names & {"debt / income", "income / debt"}
    assert names & {"month and day target encoding", "day and month target encoding"}
    assert not any("noise" in name for name in names)
    plain, richer = (
        np.std(fit(Boosting(feature_engineering=is_on), train, Run(), test).predict(test)[:, 0] - test.y)
        for is_on in (False, True)
    )
    assert richer < 0.9 * plain


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_features_agree_with_their_descriptions_and_survive_storing(classes):
    dataset = mixed(classes=classes)
    encoder = Boosting().fit_encoder(dataset)
    described = [(one.source, one.other_sources) for one in encoder.output_features(dataset)]
    for encoded in (encoder.encode(dataset), encoder.encode_training(dataset)):
        assert [(one.source, one.other_sources) for one in encoded] == described
    stored = from_plain(to_plain(encoder), type(encoder))
    np.testing.assert_array_equal(
        matrix_of(stored.encode(dataset.take(slice(1)))), matrix_of(encoder.encode(dataset))[:, :1]
    )


def test_small_and_large_tables_and_monotone_columns_get_none():
    assert not engineered(mixed(999))
    assert not engineered(replace(mixed(), table_rows=LARGE_ROWS))
    features = engineered(replace(mixed(), monotone={"debt": 1, "shop": -1}))
    assert features
    assert not any({0, 2} & {feature.source, *feature.other_sources} for feature in features)


@pytest.mark.parametrize("rows", [2, 30])
def test_a_few_rows_of_a_table_can_be_fitted(rows):
    dataset = mixed().take(slice(rows))
    assert np.isfinite(fit(Boosting(trees=3, early_stopping=False), dataset, Run()).predict(mixed(50))).all()


@pytest.mark.parametrize(
    "encoder_of", [lambda rows: CodeEncoding.of(rows, [2, 3]), lambda rows: StringEncoder.of(rows, [5])]
)
def test_training_features_do_not_give_the_target_away(encoder_of):
    noise = replace(mixed(), y=np.random.default_rng(1).normal(size=ROWS))
    encoder = encoder_of(noise)
    assert np.corrcoef(encoder.encode(noise)[-1].values, noise.y)[0, 1] > 0.1
    assert np.corrcoef(encoder.encode_training(noise)[-1].values, noise.y)[0, 1] < 0.05


def test_codes_store_no_single_value_and_treat_later_ones_as_the_last():
    years = np.array([2020, 2020, 2021, 2023, 2023, 2023.0])
    encoder = CodeEncoding.of(Dataset([Numbers("year", years)], np.array([0, 0, 3, 4, 4, 4.0])), [0])
    assert encoder.values[0].tolist() == [2020, 2023]
    later = Dataset.unlabelled([Numbers("year", np.array([2020, 2021, np.nan, 2023, 2024]))], 5)
    first, single, missing, last, next_year = encoder.encode(later)[0].values
    assert first < single == missing == 0 < last == next_year


def test_an_undefined_formula_is_missing():
    dataset = Dataset.unlabelled([Numbers("a", np.array([6, 1, np.nan])), Numbers("b", np.array([2, 0, 1.0]))], 3)
    formula = Formula(0, [Step("+", 1, -0.5), Step("/", 1)])
    np.testing.assert_array_equal(formula.values(dataset), [2.5, np.nan, np.nan])
    assert formula.output_features(dataset)[0].name == "(a - 0.5 * b) / b"


@pytest.mark.parametrize(
    ("names", "scale", "count"),
    [(("pickup_lat", "pickup_lon"), 1, 6), (("lat", "long"), 1000, 0), (("flat", "long"), 1, 0)],
)
def test_coordinates_are_rotated(names, scale, count):
    values = np.random.default_rng(0).normal(size=(3, ROWS))
    columns = [Numbers(name, scale * own) for name, own in zip(names, values, strict=False)]
    assert len(engineered(Dataset(columns, values[2]))) == count


def test_components_and_ridge_agree_with_dense_solutions():
    dataset = mixed(300)
    matrix = TfIdf(stored_one_hot(dataset.columns[5]), TITLES)
    dense = matrix.times(np.eye(matrix.width)).T
    found = np.linalg.norm(matrix.times(singular_vectors(matrix, COMPONENTS)), axis=1)[:4]
    np.testing.assert_allclose(found, np.linalg.svd(dense).S[:4], rtol=0.02)
    [weights] = ridge_weights([matrix], summands_of([dataset.y], np.ones(300)))
    expected = Ridge(PENALTY, fit_intercept=False).fit(dense, dataset.y - dataset.y.mean()).predict(dense)
    np.testing.assert_allclose(matrix.times(weights)[0], expected, atol=0.01)


def test_a_misspelling_is_nearest_to_its_word():
    labels = [*TITLES, "senoir plumber"]
    codes = np.arange(410, dtype=np.int32) % 41
    dataset = Dataset([Categories("title", codes, labels)], codes * 1.0)
    points = matrix_of(StringEncoder.of(dataset, [0]).encode(dataset))[:-1, :41].T
    assert labels[np.linalg.norm(points[:-1] - points[-1], axis=1).argmin()] == "senior plumber"


def test_a_feature_of_two_columns_shares_its_gain_and_shap_value():
    values = np.random.default_rng(0).normal(size=(3, ROWS))
    columns = [Numbers(name, own) for name, own in zip("abc", values, strict=True)]
    dataset = Dataset(columns, np.sin(2 * (values[0] - values[1])))
    fitted = fit(Boosting(trees=60, feature_fraction=1, early_stopping=False), dataset, Run())
    np.testing.assert_allclose(fitted.model.gains / fitted.model.gains.sum(), [0.5, 0.5, 0], atol=0.03)
    explainer = fitted.model.explainer(fitted.encoder, Background(lambda count: dataset.take(slice(count)), Run()))
    rows = dataset.take(slice(20))
    shap_values = explainer.shap_values(rows, np.ones((1, 20)))
    np.testing.assert_allclose(shap_values.sum(axis=0) + explainer.base, fitted.predict(rows)[:, 0], atol=1e-12)
    np.testing.assert_allclose(shap_values[0], shap_values[1], atol=0.05)


def test_phrases_that_occur_once_count_by_their_words(mltool):
    random = np.random.default_rng(0)
    trades = random.integers(0, 10, 1200)
    typed = ["".join(random.choice(list("qxzjkvw"), 9)) if row % 20 == 1 else RANKS[row % 4] for row in range(1200)]
    lines = [
        f"{random.choice(RANKS)} {word} {TRADES[trade]},{trade + random.normal(0, 0.3):.3f}\n"
        for word, trade in zip(typed, trades, strict=True)
    ]
    Path("jobs.csv").write_text("title,pay\n" + "".join(lines))
    Path("new.csv").write_text("title\nacting chief nurse\nacting chief guard\n")
    stored = []
    for threads in (1, 2):
        mltool("train", "jobs.csv", "-t", "pay", "-a", "boosting", "-o", "model.json", "--threads", threads)
        stored.append(Path("model.json").read_text())
    assert stored[0] == stored[1]
    assert '"vocabulary"' in stored[0]
    assert typed[1] not in stored[0]
    nurse, guard = (float(line.split(",")[-1]) for line in mltool("predict", "model.json", "new.csv").out.split()[1:])
    assert nurse < 1 < 8 < guard
