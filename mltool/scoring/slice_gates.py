"""Requirements on slices: `every(auc >= 0.7)` and `ratio(selection_rate) >= 0.8`, judged for each `by` column."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

from msgspec.structs import replace

from mltool.core.errors import counted, listed, quoted
from mltool.scoring.requirements import Requirement, RequirementOutcome, Requirements, SliceTerm
from mltool.scoring.slices import SliceScore

MIN_ROWS = 30
MIN_CLASS_ROWS = 10  # Of a class that the metric is a rate of, or must tell from the other.
_LARGE_ENOUGH = f"one needs {MIN_ROWS} rows, and {MIN_CLASS_ROWS} of any class that the metric rests on"
_RANKINGS = ("auc", "average_precision", "gini", "ks")
_NEED_POSITIVES = (*_RANKINGS, "recall", "sensitivity", "f1", "mcc", "balanced_accuracy", "amount")
_NEED_NEGATIVES = (*_RANKINGS, "specificity", "mcc", "balanced_accuracy")


class _Finding(NamedTuple):
    """What one `every` or `ratio` comes to over the slices of a column."""

    value: float | None  # None if it cannot be judged.
    detail: str
    failed: Sequence[str] = ()


def judge_slices(
    requirements: Requirements, overall: Mapping[str, float | None], slices: Sequence[SliceScore]
) -> list[RequirementOutcome]:
    """Return the outcome of each requirement on slices, once for each column. `overall` has the whole's metrics."""
    columns = [list(group) for _, group in groupby(slices, lambda one: one.column)]
    return [_judge(requirement, overall, column) for requirement in requirements.on_slices for column in columns]


def _judge(
    requirement: Requirement, overall: Mapping[str, float | None], slices: list[SliceScore]
) -> RequirementOutcome:
    findings = {}
    skipped = list[str]()
    for name, term in requirement.slice_terms.items():
        judged = [one for one in slices if _is_large_enough(one, term)]
        skipped += [one.label for one in slices if not _is_large_enough(one, term)]
        findings[name.lower()] = (_every if term.function == "every" else _ratio)(term, judged)
    values = {name: finding.value for name, finding in findings.items()}
    outcome = requirement.judge({**overall, **values})
    return replace(
        outcome,
        met=outcome.met and None not in values.values(),
        by=slices[0].column,
        detail="; ".join(finding.detail for finding in findings.values()),
        failed=list(dict.fromkeys(label for finding in findings.values() for label in finding.failed)),
        skipped=list(dict.fromkeys(skipped)),
    )


def _is_large_enough(one: SliceScore, term: SliceTerm) -> bool:
    """Whether a slice has enough rows, and enough of each class that they rest on, for the term's metrics."""
    kinds = {name.partition("_top_")[0] for name in term.argument.names} - {"rows"}
    if kinds and one.rows < MIN_ROWS:
        return False
    if one.positives is None:
        return True
    needs = [(one.positives, _NEED_POSITIVES), (one.rows - one.positives, _NEED_NEGATIVES)]
    return all(rows >= MIN_CLASS_ROWS or kinds.isdisjoint(metrics) for rows, metrics in needs)


def _metrics(one: SliceScore) -> dict[str, float | None]:
    return {**one.metrics, "rows": one.rows}


def _every(term: SliceTerm, slices: list[SliceScore]) -> _Finding:
    """Find whether the condition holds in every slice. It does not where its metric is undefined."""
    if not slices:
        return _Finding(None, f"no slice is large enough to judge: {_LARGE_ENOUGH}")
    outcomes = {one.label: term.argument.judge(_metrics(one)) for one in slices}
    if not (failed := [label for label, outcome in outcomes.items() if not outcome.met]):
        return _Finding(1.0, f"it holds in {counted(len(slices), 'slice')}")
    detail = f"in {quoted(failed[0])}, {outcomes[failed[0]].reason}"
    return _Finding(0.0, detail + f"; it also fails in {listed(failed[1:])}" * (len(failed) > 1), failed)


def _ratio(term: SliceTerm, slices: list[SliceScore]) -> _Finding:
    """Find the lowest slice's value over the highest's."""
    if len(slices) < 2:
        return _Finding(None, f"fewer than two slices are large enough to judge: {_LARGE_ENOUGH}")
    text = term.argument.text
    values = {}
    for one in slices:
        if (value := term.argument.value(_metrics(one))) is None:
            return _Finding(None, f"in {quoted(one.label)}, {text} is undefined")
        values[one.label] = value
    lowest = min(values, key=values.__getitem__)
    highest = max(values, key=values.__getitem__)
    if values[highest] <= 0:
        return _Finding(None, f"{text} is not above zero in any slice")
    ratio = values[lowest] / values[highest]
    ends = (f"{values[label]:.4g} in {quoted(label)}" for label in (lowest, highest))
    return _Finding(ratio, f"{text} runs from {' to '.join(ends)}, a ratio of {ratio:.6g}")
