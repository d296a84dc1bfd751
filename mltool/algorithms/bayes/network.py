"""A Bayesian network classifier, with structure learning."""

from functools import cached_property
from typing import Annotated

import numpy as np
from msgspec import Meta, Struct, field

from mltool.algorithms.bayes.base import BayesLearner, BayesModel, BinCount, Smoothing, Trust
from mltool.algorithms.bayes.class_statistics import ClassStatistics
from mltool.algorithms.bayes.elimination import VariableElimination, largest_table, moral_graph
from mltool.algorithms.bayes.structure import MAX_TABLE_CELLS, StructureSearch, family_counts
from mltool.core.arrays import Codes, Floats, Ints, Mask, blocks, systematic_sample
from mltool.core.errors import require
from mltool.encoders.discrete import DiscreteEncoder, DiscreteMatrix
from mltool.interfaces.algorithm import Tune
from mltool.interfaces.dataset import Dataset
from mltool.interfaces.learner import Encoded, ReportTable
from mltool.runtime.run import Run

MAX_VARIABLES = 100
SEARCH_ROWS = 50_000
SEARCHES_WITH_MISSING = 3
DRAWS = 5  # Of every missing value, after each search.
DRAWN_CELLS = 1 << 17  # At a time.


class NetworkNode(Struct, frozen=True):
    """One variable of a network, with its conditional probability table."""

    parents: list[int]
    strengths: list[float]  # What each parent adds to the score.
    # An axis for each parent, and a last one for the node's own categories.
    probabilities: Floats = field(name="chances")


class BayesianNetworkModel(BayesModel, frozen=True):
    """A fitted Bayesian network."""

    nodes: list[NetworkNode]  # The encoder's variables, and then the target.

    @cached_property
    def _inference(self) -> VariableElimination:
        families = [[*node.parents, index] for index, node in enumerate(self.nodes)]
        sizes = np.array([node.probabilities.shape[-1] for node in self.nodes])
        for family, node in zip(families, self.nodes, strict=True):
            is_sound = (
                min(family) >= 0 and node.probabilities.shape == tuple(sizes[family]) and node.probabilities.min() > 0
            )
            require(is_sound, "its tables do not match its arcs")
        require(largest_table(families, sizes) <= MAX_TABLE_CELLS, "its network is too dense")
        return VariableElimination(families, [node.probabilities for node in self.nodes])

    def log_likelihood(self, x: DiscreteMatrix) -> Floats:
        if x.sizes.tolist() != [node.probabilities.shape[-1] for node in self.nodes[:-1]]:
            raise ValueError("its tables do not match its columns")
        return np.log(np.maximum(self._inference.posterior(x.codes()), 1e-300) / self.statistics.priors[:, None])

    def describe(self, encoder: DiscreteEncoder, dataset: Dataset, labels: list[str]) -> list[ReportTable]:
        names = [*(feature.name for feature in encoder.output_features(dataset)), "(target)"]
        arcs = [
            (len(names) - 1 not in (parent, index), -strength, parent, index)
            for index, node in enumerate(self.nodes)
            for parent, strength in zip(node.parents, node.strengths, strict=True)
        ]
        rows = [
            {"from": names[parent], "to": names[child], "strength": -weakness}
            for _, weakness, parent, child in sorted(arcs)
        ]
        return [ReportTable("arcs", "Arcs, the target's first", rows, 20), *super().describe(encoder, dataset, labels)]


class BayesNet(BayesLearner, frozen=True):
    """A Bayesian network with arcs learned from the rows, and exact inference over missing values (Pearl, 1988)."""

    trust: Trust | None = 1.0
    smoothing: Smoothing = 1.0
    ranges: BinCount | None = None
    parents: Annotated[int, Meta(ge=1, le=10, description="Maximum parents of a node")] = 4
    penalty: Annotated[float, Meta(gt=0, le=1e6, description="Cost of a parameter; 1 is BIC"), Tune(0.15, 2)] = 0.5

    def fit_encoder(self, dataset: Dataset) -> DiscreteEncoder:
        ranges = self.ranges or min(10, max(6, round(len(dataset) ** 0.2)))  # Few, as each parent multiplies them.
        return DiscreteEncoder.with_word_variables(dataset, ranges).trimmed(dataset, MAX_VARIABLES)

    def fit(self, data: Encoded[DiscreteMatrix], run: Run) -> BayesianNetworkModel:
        """Fit by stochastic EM: missing values are imputed by draws from the network so far, which is learned again."""
        x = data.x
        sample = systematic_sample(len(data.x), SEARCH_ROWS)
        rows = _ImputedRows(
            codes=np.vstack([x.codes(), x.labels]),
            sizes=np.append(x.sizes, data.classes),
            weights=x.weights,
            smoothing=self.smoothing,
            run=run,
        )
        order = np.roll(np.arange(len(rows.sizes)), 1).tolist()  # Naive Bayes, too, has the target first.
        searches = SEARCHES_WITH_MISSING if rows.missing.any() else 1
        for _ in range(searches):
            codes = rows.codes[:, sample].copy()
            weights = rows.weights[sample].copy()
            search = StructureSearch(
                codes=codes, sizes=rows.sizes, weights=weights, penalty=self.penalty, max_parents=self.parents
            )
            families = search.families(order, run)
            tables = rows.fit(families)
            run.advance(1 / searches)
            if run.is_past_deadline or not rows.to_draw(families):
                break
        nodes = [
            NetworkNode(family[:-1], [search.strength(family, parent) for parent in family[:-1]], table)
            for family, table in zip(families, tables, strict=True)
        ]
        return self.calibrated(BayesianNetworkModel(1.0, ClassStatistics.of(x, run), nodes), data, run)


class _ImputedRows:
    """Training rows, whose missing values hold the latest draw."""

    def __init__(self, codes: Codes, sizes: Ints, weights: Floats, smoothing: float, run: Run) -> None:
        self.codes = codes
        self.sizes = sizes
        self.weights = weights
        self._smoothing = smoothing
        self._run = run
        self.missing: Mask = codes < 0
        for node_codes, missing in zip(codes, self.missing, strict=True):
            if missing.any():
                node_codes[missing] = self._random.choice(node_codes[~missing], np.count_nonzero(missing))

    @cached_property
    def _random(self) -> "np.random.Generator":
        return self._run.random()

    def to_draw(self, families: list[list[int]]) -> list[int]:
        """The nodes with missing values. One with no arcs keeps its first draw, since no other node has a say in it."""
        return list(map(int, np.flatnonzero(self.missing.any(axis=1) & (moral_graph(families).sum(axis=1) > 1))))

    def fit(self, families: list[list[int]]) -> list[Floats]:
        """Each family's probabilities, averaged over the later draws."""
        drawn = [list(self._run.for_cells(len(self.weights)).map(self._probabilities, families))]
        nodes = self.to_draw(families)
        for _ in range(DRAWS if nodes else 0):
            for node in nodes:
                self._draw(node, families, drawn[-1])
            drawn.append(list(map(self._probabilities, families)))
        return [np.mean(tables, axis=0) for tables in zip(*drawn[len(drawn) // 2 :], strict=True)]

    def _probabilities(self, family: list[int]) -> Floats:
        """A conditional probability table. Parents with few rows fall back on the node's overall frequencies."""
        counts, _ = family_counts(self.codes, self.sizes, self.weights, family)
        overall = counts.reshape(-1, counts.shape[-1]).sum(axis=0) + 1
        counts += self._smoothing * overall / overall.sum()
        return counts / counts.sum(axis=-1, keepdims=True)

    def _draw(self, node: int, families: list[list[int]], tables: list[Floats]) -> None:
        """A step of Gibbs sampling, for every missing value of one node."""
        missing = np.flatnonzero(self.missing[node])
        logs = []
        for family, table in zip(families, tables, strict=True):
            if node in family:
                logs.append(
                    ([one for one in family if one != node], np.moveaxis(np.log(table), family.index(node), -1))
                )
        for rows in (missing[block] for block in blocks(len(missing), DRAWN_CELLS // int(self.sizes[node]))):
            scores = np.zeros((len(rows), self.sizes[node]))
            for others, table in logs:
                scores += table[tuple(self.codes[one, rows] for one in others)]
            ends = np.exp(scores - scores.max(axis=1, keepdims=True)).cumsum(axis=1)
            self.codes[node, rows] = (ends < self._random.random((len(rows), 1)) * ends[:, -1:]).sum(axis=1)
