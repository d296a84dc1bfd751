"""Featuretools with LightGBM, as a script: `python joins_peer.py TRAIN TEST EVENTS TARGET KEY EVENT_KEY [TIME]`.

It imports nothing of this project, so that it can run in an environment with an older pandas.
"""

import json
import sys
import time
import warnings

import featuretools
import lightgbm
import pandas as pd
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import train_test_split


def features(rows: pd.DataFrame, events: pd.DataFrame, key: str, event_key: str, when: str | None) -> pd.DataFrame:
    """Deep feature synthesis with the default primitives, of the events before each row's cutoff."""
    events = events[events[event_key].isin(rows[key])].astype({event_key: rows[key].dtype})
    events = events.astype(dict.fromkeys(events.select_dtypes(["object", "string"]), "category"))
    tables = featuretools.EntitySet("tables")
    tables.add_dataframe(rows.drop(columns="cutoff", errors="ignore"), "rows", index=key)
    tables.add_dataframe(events, "events", index="event", make_index=True, time_index=when)
    tables.add_relationship("rows", key, "events", event_key)
    cutoffs = rows[[key]].assign(time=pd.to_datetime(rows["cutoff"])) if when else None
    table, _ = featuretools.dfs(
        entityset=tables, target_dataframe_name="rows", cutoff_time=cutoffs, include_cutoff_time=False
    )
    return table.loc[rows[key]]


def scores(table: pd.DataFrame, y: pd.Series, training_rows: int) -> dict[str, float]:
    """The better on the test rows of LightGBM's defaults and of an early-stopped LightGBM."""
    x = pd.DataFrame(
        {
            f"x{index}": column if isinstance(column.dtype, pd.CategoricalDtype) else column.astype(float)
            for index, (_, column) in enumerate(table.items())
        }
    )
    known = x[:training_rows], y[:training_rows]
    x_fit, x_stop, y_fit, y_stop = train_test_split(*known, test_size=0.2, random_state=0, stratify=known[1])
    stopped = lightgbm.LGBMClassifier(n_estimators=2000, learning_rate=0.03, verbose=-1)
    stopped.fit(x_fit, y_fit, eval_set=[(x_stop, y_stop)], callbacks=[lightgbm.early_stopping(50, verbose=False)])
    models = [stopped, lightgbm.LGBMClassifier(verbose=-1).fit(*known)]
    truth = y[training_rows:]
    best = min((model.predict_proba(x[training_rows:])[:, 1] for model in models), key=lambda p: log_loss(truth, p))
    return {"log_loss": log_loss(truth, best), "auc": roc_auc_score(truth, best)}


def main(train: str, test: str, events: str, target: str, key: str, event_key: str, when: str | None = None) -> None:
    training = pd.read_parquet(train)
    rows = pd.concat([training, pd.read_parquet(test)], ignore_index=True)
    y = rows.pop(target)
    started = time.process_time()
    table = features(rows, pd.read_parquet(events), key, event_key, when)
    seconds = time.process_time() - started
    print(json.dumps({"seconds": seconds, "features": table.shape[1], **scores(table, y, len(training))}))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main(*sys.argv[1:])
