"""`evaluate` for saved rules: hide an item of each basket, and see whether the rest brings it back as an offer."""

from typing import Literal

import numpy as np
from msgspec import Struct

from mltool.algorithms.rules.miner import VerticalBaskets, inverted_index
from mltool.algorithms.rules.recommender import Recommender, SavedRules
from mltool.columns.cell_problems import CellProblemCounts
from mltool.columns.schema import SchemaReader
from mltool.core.arrays import Codes, runs_taken
from mltool.core.errors import DataError, UsageError
from mltool.core.option_names import option
from mltool.encoders.basket_layouts import WideLayout
from mltool.interfaces.baskets import Baskets, ItemSets
from mltool.jobs.rules.new_baskets import model_codes, open_new_baskets
from mltool.jobs.rules.reading import BasketData, BasketInput, read_baskets
from mltool.modelfile.rules import RulesModel
from mltool.modelfile.stored import StoredModel
from mltool.options.declaration import given_for_target
from mltool.options.evaluate import EvaluateOptions
from mltool.options.rules import LayoutOptions
from mltool.runtime.run import Run
from mltool.scoring.recommendations import METRICS, score_offers
from mltool.scoring.requirements import RequirementOutcome, Requirements
from mltool.tables.cells.categories import CategorySpec


class RulesEvaluateResult(Struct, frozen=True, kw_only=True):
    """The report of `evaluate` for rules. Its attributes are the JSON report's keys."""

    task: Literal["rules"] = "rules"
    rows: int  # The baskets that were scored.
    skipped: int  # Those of fewer than two items.
    unknown: int  # The hidden items that the model has never seen, which count as misses.
    verdict: Literal["better", "unclear", "worse"]
    metrics: dict[str, float]
    baseline: dict[str, float]  # The bestsellers'.
    intervals: dict[str, tuple[float, float]]
    requirements: list[RequirementOutcome]


def evaluate_rules(stored: StoredModel, options: EvaluateOptions, run: Run) -> RulesEvaluateResult:
    """Score the model's offers on new baskets, beside those of the bestsellers."""
    _refuse_other_options(options)
    requirements = Requirements(options.require)
    requirements.check_names([*METRICS, "rows"])
    model: RulesModel = stored.model
    data = _read(model, options, run)
    if stored.provenance and stored.provenance.data_checksum == data.checksum():
        run.listener.warn("the rules were mined from these very baskets, which flatters them. Evaluate on others.")

    shown, hidden = _hide_one_item(data.baskets, run)
    if not len(hidden):
        raise DataError("no basket has two items, one to hide and one to recommend from")
    codes = model_codes(data.baskets.items, CategorySpec("item", model.items))
    shown = shown.recoded(codes)
    hidden = codes[hidden]
    offers, _ = model.recommender().suggest(shown)
    bestsellers, _ = _bestsellers(model, shown).suggest(shown)
    scores = score_offers(offers, bestsellers, hidden, len(model.items))
    return RulesEvaluateResult(
        rows=len(hidden),
        skipped=data.baskets.contents.size - len(hidden),
        unknown=int(np.count_nonzero(hidden < 0)),
        verdict=scores.verdict,
        metrics=scores.metrics,
        baseline=scores.baseline,
        intervals=scores.intervals,
        requirements=requirements.judge({**scores.metrics, "rows": len(hidden)}),
    )


def _refuse_other_options(options: EvaluateOptions) -> None:
    others = [name for name in ("threshold", "html", "target", "positive") if getattr(options, name) is not None]
    if given := list(dict.fromkeys([*given_for_target(options), *others])):
        raise UsageError(f"{' and '.join(map(option, given))} cannot be used with a model of rules")


def _read(model: RulesModel, options: EvaluateOptions, run: Run) -> BasketData:
    """Read all the baskets. Listed items keep their names, even if the model does not know them."""
    table, layout = open_new_baskets(model, options.data, options.reading, run)
    if not isinstance(layout, WideLayout):
        return read_baskets(BasketInput(table, layout, {}), LayoutOptions(), run)
    reader = SchemaReader(layout.schema, table)
    problem_counts = CellProblemCounts()
    parts = []
    for rows, (columns, problems) in table.map(lambda batch: (len(batch), reader.read(batch)), run):
        problem_counts.add(problems)
        parts.append(layout.encoding.encode(columns, rows).contents)
    problem_counts.report(run.listener)
    return BasketData(layout, Baskets(layout.encoding.items, ItemSets.joined(parts)), [])


def _hide_one_item(baskets: Baskets, run: Run) -> tuple[ItemSets, Codes]:
    """Take a random item out of each basket that has two or more. Return what is left of those, and the items."""
    vertical = VerticalBaskets(baskets)
    distinct = inverted_index(vertical.holders, vertical.baskets)  # Without repeats or missing values.
    starts, entries = runs_taken(distinct.starts, np.flatnonzero(np.diff(distinct.starts) > 1))
    ids = distinct.ids[entries]
    chosen = starts[:-1] + run.random().integers(np.diff(starts))
    return ItemSets(starts - np.arange(len(starts)), np.delete(ids, chosen)), ids[chosen]


def _bestsellers(model: RulesModel, shown: ItemSets) -> Recommender:
    """Return the baseline. A model of format 1 has no counts, so its bestsellers are those of the items on show."""
    counts = np.bincount(shown.ids, minlength=len(model.items)) if model.item_counts is None else model.item_counts
    return Recommender(SavedRules.of_bestsellers(counts, max(model.transactions, shown.size)), model.groups())
