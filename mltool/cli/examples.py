"""The command lines that help shows. A test runs those of the commands."""

from typing import TYPE_CHECKING

from msgspec.structs import replace

if TYPE_CHECKING:
    from mltool.jobs.algorithms import AlgorithmsResult

OF_COMMANDS = {
    "split": ["mltool split churn.csv --stratify churn -o data"],
    "train": [
        "mltool train churn.csv -t churn -o model.json",
        "mltool train houses.csv -t price -a boosting -s leaves=16 --log-target --cv 5",
        "mltool train churn.csv -t churn -a boosting --tune --metric auc",
        "mltool train customers.csv -a kmeans -s clusters=4 -o segments.json",
    ],
    "evaluate": [
        "mltool evaluate model.json data/test.csv --require 'auc>=0.8' --by region",
        "mltool evaluate new.json data/test.csv --promote live.json",
        "mltool evaluate clusters.json penguins.csv -t species",
    ],
    "predict": [
        "mltool predict model.json today.csv --probabilities -o scores.csv",
        "mltool predict houses.json listings.csv --interval 0.9 --explain 3",
        "zcat today.csv.gz | mltool predict model.json - | head",
        "cat today.csv | mltool predict model.json - --stream",
    ],
    "explain": ["mltool explain model.json", "mltool explain model.json data/test.csv --features tenure,contract"],
    "export": [
        "mltool export model.json -o model.onnx --check today.csv",
        "mltool export model.json -o model.sql --dialect duckdb --table customers",
    ],
    "compare": [
        "mltool compare churn.csv -t churn --metric auc -o best.json",
        "mltool compare houses.csv -t price -a ridge,forest,boosting,boosting:leaves=4",
    ],
    "rules": [
        "mltool rules baskets.csv",
        "mltool rules till.csv --transaction receipt --item product --min-support 1% -o rules.csv --model rules.json",
    ],
    "pca": ["mltool pca survey.csv", "mltool pca genes.csv -k 0.95 --keep tissue -o scores.csv --model pca.json"],
    "evolve": [
        "mltool evolve --minimize '(x-1)**2 + abs(y)' --var x=-5:5 --var y=-5:5 --subject-to 'x+y>=2'",
        "mltool evolve --minimize 'x**2' --minimize '(x-2)**2' --var x=-5:5 -o front.csv",
        "mltool evolve --command './simulate --n {n}' --minimize output --var n=1:64:int",
        "mltool evolve --model strength.json --maximize prediction --var cement=100:500",
        "mltool evolve --choose items.csv --maximize 'sum(value)' --subject-to 'sum(weight)<=50'",
        "mltool evolve --tour cities.csv",
        "mltool evolve --select-features data.csv -t price",
    ],
    "inspect": ["mltool inspect churn.csv -t churn --html churn.html", "mltool inspect model.json"],
    "drift": ["mltool drift model.json today.csv --require 'drifted==0'"],
    "policy": [
        "mltool policy maze.txt -a sarsa",
        "mltool policy offers.csv -s discount=0.9 -o policy.json",
        "mltool predict policy.json customers.csv --keep all",
    ],
    "forecast": [
        "mltool forecast passengers.csv -t passengers --time month --horizon 12 --backtest 3",
        "mltool forecast sales.csv -t units --time day --series store --horizon 28 -o next.csv",
    ],
    "clean": ["mltool clean export.csv -o tidy.parquet --drop-duplicates"],
    "algorithms": ["mltool algorithms boosting"],
}

# By an algorithm's name, or else by the command that runs it.
_OF_ALGORITHMS = {
    "train": "mltool train data.csv -t y -o model.json",
    "forecast": "mltool forecast sales.csv -t units --time day --horizon 28",
    "evolve": "mltool evolve --minimize '(x-1)**2 + abs(y)' --var x=-5:5 --var y=-5:5",
    "rules": "mltool rules baskets.csv --min-support 1% -o rules.csv",
    "policy": "mltool policy maze.txt -o policy.json",
    "aco": "mltool evolve --tour cities.csv",
    "nsga2": "mltool evolve --minimize 'x**2' --minimize '(x-2)**2' --var x=-5:5",
    "cnn": "mltool train digits.csv -t digit -s shape=28x28 -o model.json",
    **dict.fromkeys(["rnn", "lstm"], "mltool train signals.csv -t y -s shape=50x3 -o model.json"),
}
_WITHOUT_TARGET = "mltool train data.csv -o model.json"


def with_examples(result: "AlgorithmsResult") -> "AlgorithmsResult":
    """The algorithms' descriptions, each with a command line that runs it."""
    return replace(
        result,
        algorithms=[replace(one, example=of_algorithm(one.name, one.command, one.tasks)) for one in result.algorithms],
    )


def of_algorithm(name: str, command: str, tasks: list[str]) -> str:
    has_no_target = command == "train" and not {"classification", "regression"}.intersection(tasks)
    line = _OF_ALGORITHMS.get(name) or (_WITHOUT_TARGET if has_no_target else _OF_ALGORITHMS[command])
    return f"{line} -a {name}"
