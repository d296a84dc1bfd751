"""Belief networks: inference against brute force, and arcs against the networks that made the rows."""

import itertools
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mltool.algorithms.bayes import elimination, structure
from mltool.algorithms.bayes.network import BayesNet
from mltool.algorithms.fitting import fit
from mltool.interfaces.dataset import Categories, Dataset
from mltool.runtime.run import Run
from tests.helpers import rows_of, write_rows

# Parents, then the node. The last node is the target.
FAMILIES = [[0], [1], [0, 1, 2], [5, 2, 3], [3, 4], [0, 5]]
ASIA_NAMES = "VisitToAsia,Tuberculosis,Smoker,LungCancer,Bronchitis,TuberculosisOrCancer,X-ray,Dyspnea"


def brute_force(families, tables, row):
    totals = np.zeros(tables[-1].shape[-1])
    choices = [range(table.shape[-1]) if code < 0 else [code] for code, table in zip([*row, -1], tables, strict=True)]
    for world in map(np.array, itertools.product(*choices)):
        totals[world[-1]] += np.prod([table[tuple(world[one])] for one, table in zip(families, tables, strict=True)])
    return totals / totals.sum()


@given(st.integers(0, 10**6), st.sampled_from([1, 30, 10**6]))
def test_inference_is_exact_for_any_gaps(seed, batch_cells):
    random = np.random.default_rng(seed)
    sizes, order = random.integers(2, 4, 6), random.permutation(6).tolist()
    families = [[*(p for p in order[: order.index(node)] if random.random() < 0.4), node] for node in range(6)]
    tables = [random.dirichlet(np.ones(sizes[family[-1]]), sizes[family[:-1]]) for family in families]
    codes = np.where(random.random((8, 5)) < 0.5, -1, random.integers(sizes[:-1], size=(8, 5))).astype(np.int32)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(elimination, "BATCH_CELLS", batch_cells)
        ours = elimination.VariableElimination(families, tables).posterior(codes.T)
    np.testing.assert_allclose(ours.T, [brute_force(families, tables, row) for row in codes], rtol=1e-9)


def sampled(rows, gaps):
    """Each node is likelier to be 1 the more of its parents are."""
    random, codes = np.random.default_rng(0), np.zeros((6, rows), np.int32)
    yes = [np.array(0.4), np.array([0.15, 0.8]), np.array([[0.1, 0.5], [0.6, 0.9]])]
    tables = [np.stack([1 - yes[len(family) - 1], yes[len(family) - 1]], axis=-1) for family in FAMILIES]
    for node in (0, 1, 2, 5, 3, 4):
        codes[node] = random.random(rows) < tables[node][(*codes[FAMILIES[node][:-1]], 1)]
    codes[:5][random.random((5, rows)) < gaps] = -1
    return Dataset([Categories(f"n{i}", codes[i], ["no", "yes"]) for i in range(5)], codes[5] * 1.0, 2), codes, tables


@pytest.mark.parametrize("gaps", [0, 0.2])
def test_a_known_network_is_found(gaps):
    dataset, codes, tables = sampled(6000, gaps)
    fitted = fit(BayesNet(penalty=1), dataset, Run())
    found = [{*node.parents, index} for index, node in enumerate(fitted.model.nodes)]
    assert sorted(sorted(family) for family in found if len(family) > 1) == [[0, 1, 2], [0, 5], [2, 3, 5], [3, 4]]
    expected = [brute_force(FAMILIES, tables, row) for row in codes[:5, :60].T]
    np.testing.assert_allclose(fitted.predict(dataset.take(slice(60))), expected, atol=0.05)


def test_a_network_too_dense_for_exact_inference_loses_arcs(monkeypatch):
    monkeypatch.setattr(structure, "MAX_TABLE_CELLS", 4)
    nodes = fit(BayesNet(), sampled(2000, 0)[0], Run()).model.nodes
    families = [[*node.parents, index] for index, node in enumerate(nodes)]
    assert elimination.largest_table(families, np.full(6, 2)) == 4


def published_arcs(path):
    families = re.findall(r"probability \( (\w+) \| ([^)]*) \)", path.read_text())
    return {frozenset([parent.strip(), child]) for child, parents in families for parent in parents.split(",")}


def learned_arcs(mltool, path, target):
    arcs = mltool("train", path, "-t", target, "-a", "bayes-net", "-o", "net.json", "--json").json["arcs"]
    return {frozenset(arc[end].replace("(target)", target) for end in ("from", "to")) for arc in arcs}


def test_asia(mltool, public_data):
    names = dict(
        zip(["asia", "tub", "smoke", "lung", "bronc", "either", "xray", "dysp"], ASIA_NAMES.split(","), strict=True)
    )
    true = {frozenset(map(names.get, arc)) for arc in published_arcs(public_data / "networks" / "asia.bif")}
    assert learned_arcs(mltool, public_data / "networks" / "asia10K.csv", "LungCancer") == true

    cases = [{"Smoker": "yes"}, {"X-ray": "yes"}, {"Smoker": "yes", "X-ray": "yes"}]
    write_rows("ask.csv", [list(names.values()), *([case.get(name, "") for name in names.values()] for case in cases)])
    said = [float(row[-1]) for row in rows_of(mltool("predict", "net.json", "ask.csv", "--probabilities").out)[1:]]
    assert said == pytest.approx([0.1, 0.4887, 0.6460], abs=0.03)  # From the published tables.


def test_alarm(mltool, public_data):
    true = published_arcs(public_data / "networks" / "alarm.bif")
    found = learned_arcs(mltool, public_data / "networks" / "alarm10K.csv", "HYPOVOLEMIA")
    assert (len(true), len(true - found) <= 2, len(found - true) <= 4) == (46, True, True)
