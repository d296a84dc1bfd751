"""`compare`: algorithms on the same folds, ranked, with those that cannot be told from the best marked."""

import math
import time
from collections.abc import Callable

from msgspec import Struct, field
from msgspec.structs import replace

from mltool.algorithms.ensembles.members import any_keeps_constant_columns, parse_learner, shared_regression_loss
from mltool.algorithms.fitting import cross_fit, fit
from mltool.algorithms.registry import REGISTRY, load
from mltool.columns.leak import Leak
from mltool.core.arrays import Floats
from mltool.core.errors import DataError, MltoolError, UsageError, listed
from mltool.core.option_names import option
from mltool.interfaces.algorithm import Algorithm
from mltool.interfaces.dataset import Task
from mltool.interfaces.learner import Learner
from mltool.jobs.files import checked_outputs, open_table
from mltool.jobs.outcome import JobOutcome
from mltool.jobs.train.estimation import (
    ValidationScheme,
    cheapest_estimate,
    check_folds,
    held_out_rows,
    requested_folds,
)
from mltool.jobs.train.final_model import model_of
from mltool.jobs.train.residuals import residuals_of
from mltool.jobs.train.several_targets import targets_of
from mltool.modelfile.provenance import Provenance
from mltool.modelfile.stored import StoredModel
from mltool.options.compare import CompareOptions
from mltool.preparation.goal import implies_regression, with_goal, with_time_limit
from mltool.preparation.independence import Holdout
from mltool.preparation.supervised import Prepared, prepare
from mltool.runtime.run import Run
from mltool.scoring.assessment import ScoredRows, Scores, headline, measure_of, score
from mltool.tables.table import Table
from mltool.validation.confidence_intervals import jackknife_margin, jackknife_weights
from mltool.validation.held_out_loss import metric_of
from mltool.validation.metrics import METRICS

HELD_OUT_ROWS = 5000
PARTS = 20
HOPELESS_SECONDS = 60  # For one fit of an algorithm that was not asked for by name.
# These need a column layout, unlabelled rows or members that only the user can give.
ONLY_BY_NAME = {"cnn", "rnn", "lstm", "dbn", "dbm", "ordinal", "self-training", "label-spreading", "seeded-kmeans"}
ONLY_BY_NAME |= {"stacking", "weighted-average"}
# Under a time limit, the quick and the usually good go first.
FIRST = ["baseline", "logistic", "ridge", "boosting", "forest", "extra-trees", "auto"]


class LeaderboardEntry(Struct, frozen=True):
    algorithm: str
    seconds: float  # For all its folds.
    metrics: Scores = field(default_factory=dict)
    margin: float | None = None  # Half the 95% interval of the ranking metric.
    tied: bool = False  # With the best, which is tied with itself.
    failure: str | None = None
    warnings: list[str] = field(default_factory=list)


class CompareResult(Struct, frozen=True):
    task: Task
    target: str
    rows: int
    validation: str | None
    metric: str
    headline: list[str]
    leaderboard: list[LeaderboardEntry]
    holdout: Holdout
    leaks: list[Leak]


def compare(options: CompareOptions, run: Run) -> JobOutcome[CompareResult]:
    """Rank algorithms on the same folds, and save the best."""
    ranking = _Ranking(options)
    output = checked_outputs(options).get("output")
    table = open_table(options.data, options.reading, run)
    best, result = run.delegate(lambda: ranking.run(table, run))
    if best and output:
        best.save(output)
    return JobOutcome(result, model=best)


class _Ranking:
    """The options, checked before any data is read."""

    def __init__(self, options: CompareOptions) -> None:
        self._options = options
        if not options.learning.target:
            raise UsageError(f"name the column to predict with {option('target', 'COL')}")
        check_folds(options.cv, options.repeats, options.learning.time)
        named = [parse_learner(text, None) for text in options.algorithms]
        self._keeps_unlabelled = any(learner.uses_unlabelled for learner in named)
        self._implies_regression = implies_regression(named, [options.metric])

    def run(self, table: Table, run: Run) -> tuple[StoredModel | None, CompareResult]:
        options = self._options
        run = with_time_limit(run, options.time_limit)
        if len(names := targets_of(options.learning, table)) > 1:
            raise UsageError(f"compare takes one target, not {listed(names)}. Run it once for each.")
        prepared = prepare(
            table,
            options.learning,
            run,
            keep_unlabelled=self._keeps_unlabelled,
            keep_constant_columns=any_keeps_constant_columns(options.algorithms),
            implies_regression=self._implies_regression,
        ).fitted_to(shared_regression_loss(options.algorithms))
        dataset, target = prepared.dataset, prepared.target
        run = with_goal(run, prepared, options.metric)
        if options.cv:
            scheme = requested_folds(prepared, options.cv, options.repeats, run)
        else:
            scheme = cheapest_estimate(dataset, run, HELD_OUT_ROWS)
        metric = metric_of(dataset, run.goal)
        entries = self._entries(prepared, scheme, run.within(0.8 if options.output else 1))
        ranked = _ranked(entries, metric, prepared, run)
        others = [name for name in headline(target) if name != metric][:2]
        result = CompareResult(
            task=target.task,
            target=target.name,
            rows=len(dataset),
            validation=scheme.description,
            metric=metric,
            headline=others,
            leaderboard=ranked,
            holdout=prepared.holdout,
            leaks=prepared.leaks,
        )
        if ranked[0].failure:
            raise DataError(f"no algorithm could be scored. {ranked[0].algorithm}: {ranked[0].failure}")
        if not options.output:
            return None, result
        held = next(held for standing, held in entries if held and standing.algorithm == ranked[0].algorithm)
        best = parse_learner(ranked[0].algorithm, target.task)
        model = model_of(prepared.fitted_to(best.regression_loss), fit(best, dataset, replace(run, share=0)), run)
        # The winner's score chose it, so it is not stored as an estimate.
        model = replace(model, residuals=residuals_of(prepared, held))
        return StoredModel(model, Provenance.of(options, prepared.checksum())), result

    def _entries(
        self, prepared: Prepared, scheme: ValidationScheme, run: Run
    ) -> list[tuple[LeaderboardEntry, ScoredRows | None]]:
        names = list(dict.fromkeys(self._options.algorithms)) or _applicable(prepared.target.task)
        if not self._options.algorithms:
            run = replace(run, max_fit_seconds=HOPELESS_SECONDS)
        machines = run.machines

        def entry(index: int, run: Run) -> tuple[LeaderboardEntry, ScoredRows | None]:
            run.listener.status(name := names[index])
            waiting = (len(names) - index - 1) // machines
            own = replace(run.muted(), share=1 / len(names)).within(_share_of_time(waiting))
            return _entry(name, prepared, scheme, own) if not (index and run.is_past_deadline) else _skipped(name)

        return list(run.jobs(entry, range(len(names)), machines))


def _share_of_time(waiting: int) -> float:
    """More than an equal share, since most finish early, but never all while others wait."""
    return 3 / (3 + waiting)


def _applicable(task: Task) -> list[str]:
    names = dict.fromkeys([*FIRST, *REGISTRY])
    kinds = {name: load(name, Algorithm) for name in names if name not in ONLY_BY_NAME}
    return [name for name, kind in kinds.items() if issubclass(kind, Learner) and task in kind.tasks]


def _skipped(name: str) -> tuple[LeaderboardEntry, None]:
    return LeaderboardEntry(name, 0.0, failure="no time was left for it"), None


def _entry(
    name: str, prepared: Prepared, scheme: ValidationScheme, run: Run
) -> tuple[LeaderboardEntry, ScoredRows | None]:
    started = time.monotonic()
    try:
        found = cross_fit(parse_learner(name, prepared.target.task), prepared.dataset, scheme.folds, run)
    except (MltoolError, MemoryError) as error:
        return LeaderboardEntry(name, time.monotonic() - started, failure=str(error) or "out of memory"), None
    held = held_out_rows(prepared, [found], scheme.repeats)
    scores = score(prepared.target, held)
    seconds = time.monotonic() - started
    if seconds > run.seconds_left:  # Its trials stop well before the end of its share.
        run.listener.caution(f"{option('time_limit')} may have cut it short")
    return LeaderboardEntry(name, seconds, scores, warnings=sorted(run.listener.warnings)), held


def _ranked(
    entries: list[tuple[LeaderboardEntry, ScoredRows | None]], metric: str, prepared: Prepared, run: Run
) -> list[LeaderboardEntry]:
    """Two are tied unless their difference on the same rows is beyond its 95% interval."""
    about = METRICS[prepared.target.task][metric]
    sign = -1 if about.higher_is_better else 1
    scored = [(standing, held) for standing, held in entries if held and standing.metrics[metric] is not None]
    scored.sort(key=lambda entry: sign * (entry[0].metrics[metric] or 0))
    undefined = f"{metric} is undefined: {about.undefined_when or 'it overflows'}"
    failed = [one for one, _ in entries if one.metrics.get(metric) is None]
    standings = []
    if scored:
        without_parts = _scores_without_parts(scored[0][1], metric, prepared, run)
        best = without_parts(scored[0][1])
    for standing, held in scored:
        own = without_parts(held)
        gap = abs((standing.metrics[metric] or 0) - (scored[0][0].metrics[metric] or 0))
        margin = jackknife_margin(own)
        is_tied = not gap > jackknife_margin(own - best)
        standings.append(replace(standing, margin=margin if math.isfinite(margin) else None, tied=is_tied))
    return standings + [replace(one, failure=one.failure or undefined) for one in failed]


def _scores_without_parts(
    first: ScoredRows, metric: str, prepared: Prepared, run: Run
) -> Callable[[ScoredRows], Floats]:
    weights = jackknife_weights(first.resampling_units(), PARTS, run.child("parts"))
    return lambda held: measure_of(prepared.target, held)(weights)[metric]
