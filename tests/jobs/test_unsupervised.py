"""`pca`, and `train`, `evaluate` and `predict` with no target, as users run them."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import decomposition, metrics, preprocessing

import mltool as api
from mltool.jobs.evaluate import unsupervised
from tests.helpers import SAMPLES, customers, process, read_rows, rows_of, write, write_rows

PENGUINS = SAMPLES / "penguins.csv"
SIZES = ["bill_length_mm", "bill_depth_mm", "flipper_length_mm", "body_mass_g"]
KMEANS = ["-a", "kmeans", "-s", "clusters=3", "--features", ",".join(SIZES)]


@pytest.fixture
def birds(mltool):
    frame = pd.read_csv(PENGUINS).dropna().drop(columns="year").reset_index(drop=True)
    frame.to_csv("birds.csv", index=False)
    return frame


def scaled(frame):
    return preprocessing.scale(frame[SIZES])


@pytest.mark.parametrize("flags", [[], ["--no-scale"], ["--whiten"]])
def test_pca_matches_scikit_learn(mltool, birds, flags):
    report = mltool("pca", "birds.csv", "-k", 2, *flags, "-o", "s.csv", "--model", "m.json", "--json").json
    x = birds[SIZES].to_numpy() if "--no-scale" in flags else scaled(birds)
    reference = decomposition.PCA(2, whiten="--whiten" in flags, svd_solver="full").fit(x)
    assert report["explained_variance"] == pytest.approx(reference.explained_variance_)
    assert report["explained_variance_ratio"] == pytest.approx(reference.explained_variance_ratio_)
    np.testing.assert_allclose([report["loadings"][name] for name in SIZES], reference.components_.T, atol=1e-9)
    np.testing.assert_allclose(pd.read_csv("s.csv")[["pc1", "pc2"]], reference.transform(x), atol=1e-7)
    assert mltool("predict", "m.json", "birds.csv").out == Path("s.csv").read_text()


def test_kept_columns_stay_with_their_scores_across_files(mltool):
    for part in range(3):
        write_rows(f"part{part}.csv", customers(30, part))
    options = ["part*.csv", "--where", "age > 30", "--keep", "customer_id,income"]
    scores = rows_of(mltool("pca", *options, "-o", "-", "--model", "m.json").out)
    expected = rows_of(mltool("predict", "m.json", *options).out)
    assert [row[:2] for row in scores] == [row[:2] for row in expected]
    np.testing.assert_allclose(*(np.array(rows)[1:, 2:].astype(float) for rows in (scores, expected)), atol=1e-12)


@pytest.mark.parametrize(("k", "kept"), [("1", 1), ("0.95", 3), ("80%", 2), ("1.0", 4), ("100%", 4)])
def test_k_is_a_count_or_a_share(mltool, birds, k, kept):
    assert len(mltool("pca", "birds.csv", "-k", k, "--json").json["explained_variance"]) == kept


def test_pca_names_what_it_filled_and_left_out(mltool):
    write("t.csv", "name,a,b,same\nx,1,2,7\ny,,1,7\nx,3,6,7\ny,5,3,7\n")
    done = mltool("pca", "t.csv", "-o", "-", "--keep", "name", "--json")
    assert [row[0] for row in rows_of(done.out)] == ["name", "x", "y", "x", "y"]
    report = mltool("pca", "t.csv", "--json").json
    assert report["gaps"] == {"a": 1}
    assert {column["name"]: column["reason"] for column in report["ignored"]} == {
        "name": "not numeric",
        "same": "constant",
    }
    text = mltool("pca", "t.csv").out
    assert "1 in a" in text and "█" in text


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["pca", "-k", "0"], 2, "-k takes"),
        (["pca", "-k", "2.5"], 2, "-k takes"),
        (["pca", "-k", "5"], 3, "too many"),
        (["pca", "--features", "sex,body_mass_g"], 3, "'sex'"),
        (["pca", "--ignore", ",".join(SIZES)], 3, "no numeric column"),
        (["pca", "--keep", "sex"], 2, "needs -o"),
        (["pca", "-o", "birds.csv"], 2, "also an input"),
        (["pca", "-o", "x.csv", "--model", "x.csv"], 2, "same file"),
        (["train"], 2, "-t COL"),
        (["train", "-a", "kmeans", "-t", "sex"], 2, "takes no target"),
        (["train", "-a", "kmeans", "--weight", "body_mass_g"], 2, "--weight"),
        (["train", "-a", "kmeans", "-s", "clusters=400"], 3, "333 different rows"),
        (["train", "-a", "kmeans", "--require", "auc>0"], 2, "silhouette"),
        (["train", "-a", "kmeans", "--require", "silhouette>0.9", "-o", "m.json"], 4, "silhouette is 0."),
    ],
)
def test_mistakes_get_a_reason_and_no_output(mltool, birds, arguments, code, message):
    assert message in mltool(arguments[0], "birds.csv", *arguments[1:], code=code).err
    assert os.listdir() == ["birds.csv"]


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
@pytest.mark.parametrize(
    "outputs", [["-o", "old.csv", "--model", "/dev/full"], ["-o", "/dev/full", "--model", "old.csv"]]
)
def test_a_failed_pca_replaces_neither_output(mltool, birds, outputs):
    write("old.csv", "old")
    mltool("pca", "birds.csv", *outputs, code=1)
    assert Path("old.csv").read_text() == "old" and sorted(os.listdir()) == ["birds.csv", "old.csv"]


def test_clusters_are_described_in_the_users_units(mltool, birds):
    report = mltool("train", "birds.csv", "-a", "kmeans", "-s", "clusters=3", "-o", "m.json", "--json").json
    mltool("predict", "m.json", "birds.csv", "-o", "p.csv")
    groups = birds.groupby(pd.read_csv("p.csv").prediction)
    for cluster in report["clusters"]:
        rows = groups.get_group(cluster["cluster"])
        assert cluster["size"] == len(rows) and cluster["centre"]["species"] == rows.species.mode()[0]
        assert cluster["centre"]["body_mass_g"] == pytest.approx(rows.body_mass_g.mean())
        for trait in cluster["traits"]:
            column = birds[trait["column"]] == trait["level"] if trait["level"] else birds[trait["column"]]
            assert (trait["value"], trait["overall"]) == pytest.approx((column[rows.index].mean(), column.mean()))
    assert "species=Gentoo 100% (36%)" in mltool("train", "birds.csv", "-a", "kmeans", "-s", "clusters=3").out


def test_evaluate_matches_scikit_learn(mltool, birds):
    mltool("train", "birds.csv", *KMEANS, "-o", "m.json")
    report = mltool("evaluate", "m.json", "birds.csv", "-t", "Species", "--require", "purity>0.8", "--json").json
    clusters, x = np.array(rows_of(mltool("predict", "m.json", "birds.csv").out)[1:], int).ravel(), scaled(birds)
    found = report["metrics"]
    assert found["silhouette"] == pytest.approx(metrics.silhouette_score(x, clusters))
    assert found["inertia"] == pytest.approx(
        sum(x[clusters == k].var(axis=0).sum() * sum(clusters == k) for k in (1, 2, 3))
    )
    assert found["adjusted_rand"] == pytest.approx(metrics.adjusted_rand_score(birds.species, clusters))
    assert report["confusion"]["counts"] == pd.crosstab(birds.species, clusters).to_numpy().tolist()
    assert report["baseline"]["inertia"] == pytest.approx(x.size) and report["baseline"]["adjusted_rand"] == 0
    assert all(low <= found[name] <= high for name, (low, high) in report["intervals"].items())


def test_a_sampled_silhouette_says_so(mltool, birds, monkeypatch):
    mltool("train", "birds.csv", *KMEANS, "-o", "m.json")
    monkeypatch.setattr(unsupervised, "MAX_PAIRWISE_ROWS", 100)
    assert "100 random ones" in mltool("evaluate", "m.json", "birds.csv").out


def test_undefined_metrics_are_null_with_a_reason(mltool, birds):
    mltool("train", "birds.csv", *KMEANS, "-o", "m.json")
    gentoo = ["m.json", "birds.csv", "-t", "species", "--where", "species == 'Gentoo'"]
    report = mltool("evaluate", *gentoo, "--json").json
    assert report["metrics"]["silhouette"] is None and "fewer than two" in report["undefined"]["purity"]
    mltool("evaluate", *gentoo, "--require", "silhouette>-1", code=4)


def test_held_out_metrics_come_from_other_rows(mltool, birds):
    birds[::2].to_csv("even.csv", index=False)
    report = mltool("train", "birds.csv", *KMEANS, "--validation", "even.csv", "-o", "m.json", "--json").json
    assert report["metrics"] == pytest.approx(mltool("evaluate", "m.json", "even.csv", "--json").json["metrics"])
    folded = mltool("train", "birds.csv", *KMEANS, "--cv", 4, "--json").json
    assert 1 < folded["metrics"]["inertia"] / folded["training_metrics"]["inertia"] < 1.2


def test_anomalies_are_named_flagged_and_scored_against_labels(mltool):
    table = [[*row[:3], row[5], "ok"] for row in customers(300)]
    table[0][-1], table[51][1:] = "state", ["140", "90000", "9000", "fraud"]
    write_rows("t.csv", table)
    report = mltool("train", "t.csv", "-a", "isolation-forest", "--ignore", "state", "-o", "m.json", "--json").json
    top = report["anomalies"][0]
    assert (top["id"], top["place"], top["flagged"]) == ("C0-0050", "t.csv, line 52", True)
    assert top["traits"][0]["value"] == 9000
    mltool("predict", "m.json", "t.csv", "--threshold", 0.5, "--as", "score", "-o", "p.csv")
    header, *rows = read_rows("p.csv")
    assert header == ["customer_id", "score", "anomaly"]
    assert all((float(score) >= 0.5) == (flag == "1") for _, score, flag in rows)
    assert mltool("evaluate", "m.json", "t.csv", "-t", "state", "--json").json["metrics"]["auc"] == 1
    assert (
        mltool("evaluate", "m.json", "t.csv", "-t", "state", "--positive", "ok", "--json").json["metrics"]["auc"] == 0
    )


def test_only_a_mixture_has_probabilities(mltool, birds):
    mltool("train", "birds.csv", "-a", "gaussian-mixture", "-s", "clusters=2", "-o", "m.json")
    header, *rows = rows_of(mltool("predict", "m.json", "birds.csv", "--probabilities").out)
    assert header == ["prediction", "probability_1", "probability_2"]
    np.testing.assert_allclose(np.array(rows, float)[:, 1:].sum(axis=1), 1)
    mltool("train", "birds.csv", *KMEANS, "-o", "m.json")
    mltool("predict", "m.json", "birds.csv", "--probabilities", code=2)
    mltool("predict", "m.json", "birds.csv", "--threshold", 0.5, code=2)


def test_the_dendrogram_has_every_row_once(mltool):
    write("t.csv", "a\n0\n1\n10\n13\n")
    lines = mltool("train", "t.csv", "-a", "hierarchical", "-s", "linkage=single", "-s", "scale=no").out.splitlines()
    start = next(index for index, line in enumerate(lines) if line.startswith("distance 9.0"))
    assert [line[:44] for line in lines[start + 1 : start + 5]] == [
        "┬" + "─" * 36 + "┬" + "─" * 6,
        "│" + " " * 36 + "└" + "─" * 6,
        "└" + "─" * 27 + "┬" + "─" * 15,
        " " * 28 + "└" + "─" * 15,
    ]


def test_python_trains_saves_loads_and_predicts(mltool, birds):
    model = api.train(birds, algorithm="kmeans", settings={"clusters": 3}, features=SIZES)
    model.save("python.json")
    mltool("train", "birds.csv", *KMEANS, "-o", "m.json")
    predictions = api.load("python.json").predict(birds[::-1])
    pd.testing.assert_frame_equal(predictions.sort_index(), api.load("m.json").predict("birds.csv"))
    assert predictions.prediction.value_counts().tolist() == [one["size"] for one in model.report["clusters"]]
    assert model.evaluate(birds, "species")["metrics"]["adjusted_rand"] > 0.7
    assert list(api.train(birds, algorithm="pca", settings={"components": 2}).predict(birds)) == ["pc1", "pc2"]


def test_pca_reads_a_pipe_in_an_ascii_terminal_without_pandas_or_scipy():
    environment = {**os.environ, "PYTHONIOENCODING": "ascii", "PYTHONPROFILEIMPORTTIME": "1"}
    done = process("pca", "-", "-o", "-", "-k", 2, input=PENGUINS.read_bytes(), env=environment)
    assert done.stdout.startswith(b"pc1,pc2\n") and done.stdout.count(b"\n") == 345
    assert b"#####" in done.stderr and b" pandas" not in done.stderr and b" scipy" not in done.stderr


def test_clusters_within_one_day_are_told_apart_by_their_times(mltool):
    times = [f"2024-03-01 {hour:02}:{minute}:00" for hour in (3, 15) for minute in (10, 20, 30) * 5]
    pd.DataFrame({"at": times}).to_csv("log.csv", index=False)
    clusters = mltool("train", "log.csv", "-a", "kmeans", "-s", "clusters=2", "--json").json["clusters"]
    assert sorted(one["centre"]["at"] for one in clusters) == ["2024-03-01T03:20:00", "2024-03-01T15:20:00"]


def test_a_year_has_no_comma(mltool):
    assert "year 2007.0 (2008.0)" in mltool("train", PENGUINS, "-a", "kmeans", "--features", "year").out


def test_keeping_every_component_loses_nothing(mltool, birds):
    mltool("pca", "birds.csv", "--model", "m.json")
    found = mltool("evaluate", "m.json", "birds.csv", "--json").json["metrics"]
    assert found == {"variance_kept": 1, "reconstruction_error": 0, "stress": 0}
