"""Leave-one-out scores of recommendations: hit rate at k and catalogue coverage, beside a baseline's."""

from typing import Literal

import numpy as np
from msgspec import Struct

from mltool.core.arrays import Codes, Mask
from mltool.validation.proportions import Z_95, wilson_interval

HIT_RATES = {"hit_rate_at_1": 1, "hit_rate_at_3": 3, "hit_rate_at_5": 5}
METRICS = (*HIT_RATES, "coverage", "gain")


class RecommendationScores(Struct, frozen=True):
    """The metrics of some offers and of the baseline's, and 95% confidence intervals for the former."""

    metrics: dict[str, float]
    baseline: dict[str, float]
    intervals: dict[str, tuple[float, float]]

    @property
    def verdict(self) -> Literal["better", "unclear", "worse"]:
        """How the offers compare with the baseline's, beyond noise."""
        low, high = self.intervals["gain"]
        return "better" if low > 0 else "worse" if high < 0 else "unclear"


def score_offers(offers: Codes, baseline: Codes, hidden: Codes, items: int) -> RecommendationScores:
    """Score a row of offers for each basket, best first, against its hidden item. -1 is no offer, or no known item."""
    hits = _hits(offers, hidden)
    baseline_hits = _hits(baseline, hidden)
    metrics = _metrics(offers, hits, items)
    intervals = {}
    for name, k in HIT_RATES.items():
        low, high = wilson_interval(hits[:, :k].sum(), len(hidden))
        intervals[name] = (float(low), float(high))
    intervals["coverage"] = _coverage_interval(offers, metrics["coverage"], items)
    wins = int(np.count_nonzero(hits.any(axis=1) & ~baseline_hits.any(axis=1)))
    losses = int(np.count_nonzero(~hits.any(axis=1) & baseline_hits.any(axis=1)))
    intervals["gain"] = _paired_interval(wins, losses, len(hidden))
    return RecommendationScores(
        metrics=metrics | {"gain": (wins - losses) / len(hidden)},
        baseline=_metrics(baseline, baseline_hits, items) | {"gain": 0.0},
        intervals=intervals,
    )


def _hits(offers: Codes, hidden: Codes) -> Mask:
    return (offers == hidden[:, None]) & (offers >= 0)


def _metrics(offers: Codes, hits: Mask, items: int) -> dict[str, float]:
    hit_rates = {name: float(hits[:, :k].sum() / len(hits)) for name, k in HIT_RATES.items()}
    return hit_rates | {"coverage": float(np.count_nonzero(np.bincount(offers[offers >= 0])) / items)}


def _coverage_interval(offers: Codes, coverage: float, items: int) -> tuple[float, float]:
    """The jackknife interval: leaving out a basket loses the items that were offered to it alone."""
    is_offered_once = np.append(np.bincount(offers[offers >= 0], minlength=items) == 1, False)
    lost = is_offered_once[offers].sum(axis=1)
    margin = float(Z_95 * np.sqrt((len(lost) - 1) * lost.var()) / items)
    return max(coverage - margin, 0.0), min(coverage + margin, 1.0)


def _paired_interval(wins: int, losses: int, pairs: int) -> tuple[float, float]:
    """Bonett and Price's interval for a difference of paired proportions, which adds one win and one loss."""
    won = (wins + 1) / (pairs + 2)
    lost = (losses + 1) / (pairs + 2)
    margin = Z_95 * ((won + lost - (won - lost) ** 2) / (pairs + 2)) ** 0.5
    return max(won - lost - margin, -1.0), min(won - lost + margin, 1.0)
