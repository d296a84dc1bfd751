"""The hand-written guide, then every entry of the registry."""

from collections import defaultdict
from pathlib import Path

from mltool.algorithms.hyperparameters import HyperparameterRange, IntervalRange, declared_ranges
from mltool.algorithms.registry import REGISTRY, load
from mltool.core.option_names import spelled
from mltool.interfaces.algorithm import Algorithm
from mltool.interfaces.learner import Learner
from mltool.jobs.algorithms import Description, description_of
from mltool.options.flags import as_flag
from mltool.render.algorithms import default_as_typed

NOTICE = "<!-- Written by `make references`, from the registry and docs/generator/guide.md. -->"


def algorithm_reference() -> str:
    families: dict[str, list[Description]] = defaultdict(list)
    for algorithm in map(description_of, REGISTRY):
        families[algorithm.family].append(algorithm)
    index = [
        [family, ", ".join(f"[`{one.name}`](#{one.name})" for one in members)] for family, members in families.items()
    ]
    guide = Path(__file__).with_name("guide.md").read_text(encoding="utf-8").strip()
    entries = [block for members in families.values() for one in members for block in _entry(one)]
    return spelled("\n\n".join([NOTICE, guide, _table(["family", "algorithms"], index), *entries]) + "\n", as_flag)


def _entry(algorithm: Description) -> list[str]:
    kind = load(algorithm.name, Algorithm)
    facts, ranges = f"Tasks: {', '.join(algorithm.tasks)}.", {}
    if issubclass(kind, Learner):
        facts += " Takes weights." if kind.weighs_rows else " Refuses weights."
        ranges = declared_ranges(kind)
    blocks = [f"### {algorithm.name}", f"{algorithm.summary}\n{facts}"]
    header = ["setting", "default", "meaning", "allowed"] + ["tuned over"] * bool(ranges)
    rows = [
        [f"`{one.name}`", default_as_typed(one.default), one.description, one.allowed, _tuned(ranges.get(one.name))]
        for one in algorithm.settings
    ]
    return [*blocks, _table(header, [row[: len(header)] for row in rows])] if rows else blocks


def _tuned(values: HyperparameterRange | None) -> str:
    if values is None:
        return ""
    if isinstance(values, IntervalRange):
        return f"{values.low:,g} to {values.high:,g}"
    return ", ".join(map(default_as_typed, values.values))


def _table(header: list[str], rows: list[list[str]]) -> str:
    head, *body = ("| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |" for row in [header, *rows])
    return "\n".join([head, "|---" * len(header) + "|", *body])
