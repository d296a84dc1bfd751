from functools import cached_property
from typing import Annotated

import numpy as np
from msgspec import Meta, Struct

from mltool.algorithms.bayes.elimination import Inference, largest_table, linked
from mltool.algorithms.bayes.posterior import BayesLearner, Posterior, RangeCount, Smoothing, Trust
from mltool.algorithms.bayes.structure import MOST_CELLS, Search, family_counts
from mltool.algorithms.bayes.tally import Tally
from mltool.core.arrays import Codes, Floats, Ints, Mask, blocks, spread_sample
from mltool.core.errors import require
from mltool.encoders.discrete import DiscreteEncoder, DiscreteMatrix
from mltool.interfaces.algorithm import Tune
from mltool.interfaces.dataset import Dataset
from mltool.interfaces.learner import Encoded, ReportTable
from mltool.runtime.run import Run

MOST_VARIABLES = 100
SEARCH_ROWS = 50_000
SEARCHES_WITH_GAPS = 3
DRAWS = 5  # Of every gap, after each search.
DRAWN_CELLS = 1 << 17  # At a time.


class Node(Struct, frozen=True):
    parents: list[int]
    strengths: list[float]  # What each parent adds to the score.
    chances: Floats  # An axis for each parent, and a last one for the node's own levels.


class Network(Posterior, frozen=True):
    nodes: list[Node]  # The encoder's variables, and then the target.

    @cached_property
    def _inference(self) -> Inference:
        families = [[*node.parents, index] for index, node in enumerate(self.nodes)]
        sizes = np.array([node.chances.shape[-1] for node in self.nodes])
        for family, node in zip(families, self.nodes, strict=True):
            is_sound = min(family) >= 0 and node.chances.shape == tuple(sizes[family]) and node.chances.min() > 0
            require(is_sound, "its tables do not match its arcs")
        require(largest_table(families, sizes) <= MOST_CELLS, "its network is too dense")
        return Inference(families, [node.chances for node in self.nodes])

    def evidence(self, x: DiscreteMatrix) -> Floats:
        if x.sizes.tolist() != [node.chances.shape[-1] for node in self.nodes[:-1]]:
            raise ValueError("its tables do not match its columns")
        return np.log(np.maximum(self._inference.posterior(x.codes()), 1e-300) / self.tally.priors[:, None])

    def describe(self, encoder: DiscreteEncoder, dataset: Dataset, labels: list[str]) -> list[ReportTable]:
        names = [*encoder.encode(dataset).names(), "(target)"]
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
    """A belief network with arcs learned from the rows, and exact inference over gaps (Pearl, 1988)."""

    trust: Trust | None = 1.0
    smoothing: Smoothing = 1.0
    ranges: RangeCount | None = None
    parents: Annotated[int, Meta(ge=1, le=10, description="Most parents of a node")] = 4
    penalty: Annotated[float, Meta(gt=0, le=1e6, description="Cost of a parameter; 1 is BIC"), Tune(0.15, 2)] = 0.5

    def fit_encoder(self, dataset: Dataset) -> DiscreteEncoder:
        ranges = self.ranges or min(10, max(6, round(len(dataset) ** 0.2)))  # Few, as each parent multiplies them.
        return DiscreteEncoder.without_bags(dataset, ranges).trimmed(dataset, MOST_VARIABLES)

    def fit(self, data: Encoded[DiscreteMatrix], run: Run) -> Network:
        """Gaps are drawn at random from the network so far, which is then learned again: stochastic EM."""
        x, sample = data.x, spread_sample(len(data.x), SEARCH_ROWS)
        rows = _Rows(np.vstack([x.codes(), x.labels]), np.append(x.sizes, data.classes), x.weights, self.smoothing, run)
        order = np.roll(np.arange(len(rows.sizes)), 1).tolist()  # Naive Bayes, too, has the target first.
        searches = SEARCHES_WITH_GAPS if rows.gaps.any() else 1
        for _ in range(searches):
            codes, weights = rows.codes[:, sample].copy(), rows.weights[sample].copy()
            search = Search(codes, rows.sizes, weights, self.penalty, self.parents)
            families = search.families(order, run)
            tables = rows.fit(families)
            run.advance(1 / searches)
            if run.is_late or not rows.to_draw(families):
                break
        nodes = [
            Node(family[:-1], [search.strength(family, parent) for parent in family[:-1]], table)
            for family, table in zip(families, tables, strict=True)
        ]
        return self.calibrated(Network(1.0, Tally.of(x, run), nodes), data, run)


class _Rows:
    """Training rows, whose gaps hold the latest draw."""

    def __init__(self, codes: Codes, sizes: Ints, weights: Floats, smoothing: float, run: Run) -> None:
        self.codes, self.sizes, self.weights, self._smoothing, self._run = codes, sizes, weights, smoothing, run
        self.gaps: Mask = codes < 0
        for levels, gaps in zip(codes, self.gaps, strict=True):
            if gaps.any():
                levels[gaps] = self._random.choice(levels[~gaps], np.count_nonzero(gaps))

    @cached_property
    def _random(self) -> "np.random.Generator":
        return self._run.random()

    def to_draw(self, families: list[list[int]]) -> list[int]:
        """The nodes with gaps. One with no arcs keeps its first draw, since no other node has a say in it."""
        return list(map(int, np.flatnonzero(self.gaps.any(axis=1) & (linked(families).sum(axis=1) > 1))))

    def fit(self, families: list[list[int]]) -> list[Floats]:
        """Each family's chances, averaged over the later draws."""
        drawn = [list(self._run.for_cells(len(self.weights)).map(self._chances, families))]
        nodes = self.to_draw(families)
        for _ in range(DRAWS if nodes else 0):
            for node in nodes:
                self._draw(node, families, drawn[-1])
            drawn.append(list(map(self._chances, families)))
        return [np.mean(tables, axis=0) for tables in zip(*drawn[len(drawn) // 2 :], strict=True)]

    def _chances(self, family: list[int]) -> Floats:
        """A combination of parents that has few rows falls back on the node's overall shares."""
        counts, _ = family_counts(self.codes, self.sizes, self.weights, family)
        overall = counts.reshape(-1, counts.shape[-1]).sum(axis=0) + 1
        counts += self._smoothing * overall / overall.sum()
        return counts / counts.sum(axis=-1, keepdims=True)

    def _draw(self, node: int, families: list[list[int]], tables: list[Floats]) -> None:
        """A step of Gibbs sampling, for every gap of one node."""
        gaps, logs = np.flatnonzero(self.gaps[node]), []
        for family, table in zip(families, tables, strict=True):
            if node in family:
                logs.append(
                    ([one for one in family if one != node], np.moveaxis(np.log(table), family.index(node), -1))
                )
        for rows in (gaps[block] for block in blocks(len(gaps), DRAWN_CELLS // int(self.sizes[node]))):
            scores = np.zeros((len(rows), self.sizes[node]))
            for others, table in logs:
                scores += table[tuple(self.codes[one, rows] for one in others)]
            ends = np.exp(scores - scores.max(axis=1, keepdims=True)).cumsum(axis=1)
            self.codes[node, rows] = (ends < self._random.random((len(rows), 1)) * ends[:, -1:]).sum(axis=1)
