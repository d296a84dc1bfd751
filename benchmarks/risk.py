"""Credit and pricing models: what a monotone constraint costs, and how well models of claims rank and add up."""

import statistics
from collections.abc import Iterator

import lightgbm
import numpy as np
import pandas as pd
from sklearn.metrics import log_loss, mean_tweedie_deviance, root_mean_squared_error

import mltool
from benchmarks.harness import Bench, print_header, print_row
from benchmarks.tables import splits_of

CONSTRAINED = ["boosting", "gam", "auto"]
# For each public table, the directions that its field would expect.
DIRECTIONS = {
    "german.csv": {"c2": "up", "c8": "up", "c13": "down"},
    "adult.data": {"c5": "up", "c13": "up"},
    "california-housing.csv": {"median_income": "up"},
    "concrete.csv": {"cement": "up", "age": "up", "water": "down"},
}
RATES = ["glm", "gam", "boosting", "auto"]
POLICIES = [5000, 50_000]
NEW_POLICIES = 30_000
POWERS = {"claims": 1, "cost": 1.5}  # Of the deviance that each target is judged by.


def run(bench: Bench) -> None:
    """`--rounds` is the number of splits of a small table, and of generated tables of policies."""
    if bench.wants("monotone"):
        print_header(["table", *(f"{name} over {other}" for name in CONSTRAINED for other in ("free", "LightGBM"))])
        ratios = []
        for name, directions, splits in _constrained_tables(bench):
            ratios.append(np.mean([_constrained_ratios(*split, directions) for split in splits], axis=0))
            print_row([name, *(f"{ratio:.3f}" for ratio in ratios[-1])])
        print_row(["geometric mean", *(f"{statistics.geometric_mean(each):.3f}" for each in np.transpose(ratios))])
        print()
    if bench.wants("exposure"):
        print_header(["deviance left, predicted over actual total", *RATES, "LightGBM"])
        for target in POWERS:
            for rows in POLICIES:
                scores = np.mean([_rate_scores(target, rows, seed) for seed in range(bench.rounds)], axis=0)
                print_row([f"{target}, {rows:,} policies", *(f"{left:.0%}, {total:.3f}" for left, total in scores)])


def _constrained_tables(bench: Bench) -> Iterator[tuple[str, dict[str, str], list[list[pd.DataFrame]]]]:
    """Each table's name, constraints and splits. The target is `y`, and two classes are 0 and 1."""
    random = np.random.default_rng(0)
    x = random.normal(size=(8, 12_000))
    signal = x[0] * (1 + (x[3] > 0)) - np.exp(x[1] / 2) + np.tanh(2 * x[2]) * abs(x[4]) + np.sin(2 * x[5])
    targets = {
        "generated, classes": (signal + 1 + random.logistic(size=len(signal)) > 0).astype(int),
        "generated, numbers": signal + 0.4 * random.normal(size=len(signal)),
    }
    for name, y in targets.items():
        table = pd.DataFrame(x.T).add_prefix("x").assign(y=y)
        yield name, {"x0": "up", "x1": "down", "x2": "up"}, [[table[:6000], table[6000:]]]
    for name, directions in DIRECTIONS.items() if bench.data else ():
        splits = []
        for split in splits_of(bench, name, bench.rounds):
            parts = [pd.read_parquet(path).rename(columns={split.target: "y"}) for path in (split.train, split.test)]
            if split.task == "classification":
                rarer = parts[0].y.value_counts().idxmin()
                parts = [part.assign(y=(part.y == rarer).astype(int)) for part in parts]
            splits.append(parts)
        yield name, directions, splits


def _constrained_ratios(train: pd.DataFrame, test: pd.DataFrame, directions: dict[str, str]) -> list[float]:
    """For each algorithm, its constrained test loss over its free one, and over that of constrained LightGBM."""
    has_classes = train.y.nunique() == 2
    loss = log_loss if has_classes else root_mean_squared_error

    def ours(name: str, monotone: dict[str, str]) -> float:
        model = mltool.train(train, target="y", algorithm=name, monotone=monotone, threads=1)
        predicted = model.predict(test, probabilities=has_classes)
        return loss(test.y, predicted["probability_1" if has_classes else "prediction"])

    signs = [{"up": 1, "down": -1}.get(directions.get(name), 0) for name in train.columns.drop("y")]
    settings = {"objective": "binary" if has_classes else "l2", "monotone_constraints": signs}
    theirs = loss(test.y, _lightgbm(settings, train.drop(columns="y"), train.y, None, test.drop(columns="y")))
    ratios = []
    for name in CONSTRAINED:
        constrained = ours(name, directions)
        ratios += [constrained / ours(name, {}), constrained / theirs]
    return ratios


def _rate_scores(target: str, rows: int, seed: int) -> list[tuple[float, float]]:
    """For each model, its deviance from the true rates of new policies over a constant's, and its total over theirs."""
    random = np.random.default_rng([rows, seed])
    train, outcomes, _ = _policies(rows, random)
    new, _, rates = _policies(NEW_POLICIES, random)
    years = new.pop("years")
    labelled = train.assign(y=outcomes[target])
    models = (mltool.train(labelled, target="y", algorithm=name, exposure="years", threads=1) for name in RATES)
    predictions = [model.predict(new.assign(years=1))["prediction"] for model in models]
    settings = {"objective": "poisson" if POWERS[target] == 1 else "tweedie", "num_leaves": 8}
    predictions.append(
        _lightgbm(settings, train.drop(columns="years"), outcomes[target] / train.years, train.years, new)
    )

    def deviance(predicted: np.ndarray) -> float:
        return mean_tweedie_deviance(rates[target], predicted, sample_weight=years, power=POWERS[target])

    constant = deviance(np.full(len(new), outcomes[target].sum() / train.years.sum()))
    return [(deviance(one) / constant, one @ years / (rates[target] @ years)) for one in map(np.asarray, predictions)]


def _policies(rows: int, random: np.random.Generator) -> tuple[pd.DataFrame, dict, dict]:
    """Motor policies, their claims and costs, and the true rate of each. About one in twelve has a claim."""
    age = random.integers(18, 85, rows)
    power = random.integers(4, 13, rows)
    bonus = 50 + random.exponential(12, rows).round()
    density = random.lognormal(6, 1.5, rows).round()
    region = random.integers(20, size=rows)
    table = pd.DataFrame({"age": age, "power": power, "bonus": bonus, "density": density})
    table["region"] = [f"R{number}" for number in region]
    table["brand"] = random.choice(list("ABCDEFGHIJ"), rows)
    table["car_age"] = random.integers(20, size=rows)
    table["years"] = random.uniform(0.02, 1.4, rows).clip(max=1).round(2)
    young = np.exp((18 - age) / 7)
    frequency = 0.05 * (1 + young * (1 + 2 * (power > 8))) * (bonus / 50) ** 2 * (density + 1) ** 0.04
    frequency *= np.exp(0.25 * np.sin(region))
    severity = 1500 * 1.05 ** (power - 8)
    claims = random.poisson(frequency * table.years)
    cost = (claims * severity * random.lognormal(-0.5, 1, rows)).round(2)
    return table, {"claims": claims, "cost": cost}, {"claims": frequency, "cost": frequency * severity}


def _lightgbm(
    settings: dict, x: pd.DataFrame, y: pd.Series, weights: pd.Series | None, new: pd.DataFrame
) -> np.ndarray:
    """Predictions for new rows, by a model that is early-stopped on a fifth of the rows and then fitted to them all."""
    both = pd.concat([x, new], ignore_index=True)
    both = both.astype(dict.fromkeys(both.select_dtypes(exclude=["number", "bool"]), "category"))
    settings = {**settings, "learning_rate": 0.05, "verbose": -1, "num_threads": 1}
    everything = lightgbm.Dataset(both[: len(x)], y, weight=weights, free_raw_data=False, params={"verbose": -1})
    fitting, held_out = (everything.subset(np.flatnonzero((np.arange(len(x)) % 5 == 0) == part)) for part in (0, 1))
    stop = lightgbm.early_stopping(50, verbose=False)
    rounds = lightgbm.train(settings, fitting, 2000, [held_out], callbacks=[stop]).best_iteration
    return lightgbm.train(settings, everything, rounds).predict(both[len(x) :])
