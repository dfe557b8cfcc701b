"""The default model behind a service, beside default CatBoost, on one thread.

python benchmarks/serving.py [TABLE ...] [--folder FOLDER]

The tables are Parquet files with `target` and `fold` columns, by default under ODDSMITH_DATA. Each side gets
requests in its quickest form: a dict for Oddsmith, with dates as text, and a list for CatBoost. A time is
the mean over different requests. CatBoost takes free text as a category, and dates as numbers.
"""

import argparse
import json
import tempfile
import time
import warnings
from pathlib import Path

import pandas as pd
import polars as pl
from boosting_quality import learner
from catboost import Pool
from harness import fastest_in_turn, tables_folder

import oddsmith

TABLES = ["support2_mortality", "lending_club", "htru2_pulsar", "adult", "dry_bean"]
N_REQUESTS = 200
N_EXPLAINED = 10
N_RUNS = 5


def time_each(races: dict) -> dict[str, float]:
    """Microseconds for one call of each (function, inputs)."""
    calls = [lambda race=race: list(map(*race)) for race in races.values()]
    seconds = fastest_in_turn(calls, N_RUNS, time.process_time)
    return {name: 1e6 * total / len(races[name][1]) for name, total in zip(races, seconds, strict=True)}


def measure(path: Path, folder: Path) -> dict[str, float]:
    X = pd.read_parquet(path)
    y = pd.factorize(X.pop("target"), sort=True)[0]
    is_test = X.pop("fold").to_numpy() == 0
    dates = list(X.select_dtypes(["datetime", "datetimetz"]))
    peer, peer_X = learner("catboost", X.assign(**{name: X[name].astype("int64") for name in dates}))
    peer.fit(peer_X[~is_test], y[~is_test]).save_model(folder / "model.cbm")
    learner("balanced", X)[0].fit(X[~is_test], y[~is_test]).save(folder / "model.odds")
    model = oddsmith.open_saved(folder / "model.odds")

    new = X[is_test]
    peer_new = peer_X[is_test]
    requests = json.loads(new[:N_REQUESTS].to_json(orient="records", date_format="iso", double_precision=15))
    rows = peer_new[:N_REQUESTS].to_numpy(object).tolist()
    frames = [new[k : k + 1].copy() for k in range(N_REQUESTS)]

    def explain_by_peer(row: list) -> object:
        pool = Pool([row], cat_features=peer.get_cat_feature_indices())
        return peer.get_feature_importance(pool, type="ShapValues", thread_count=1)

    times = time_each(
        {
            "request": (model.predict_proba, requests),
            "request, CatBoost": (lambda row: peer.predict_proba(row, thread_count=1), rows),
            "reasons": (lambda request: model.decide(request, reasons=3), requests[:N_EXPLAINED]),
            "reasons, CatBoost": (explain_by_peer, rows[:1]),
            "batch": (lambda table: model.predict_proba(table, n_jobs=1), [new]),
            "batch, CatBoost": (lambda table: peer.predict_proba(table, thread_count=1), [peer_new]),
            "flags": (model.flags, requests),
            "polars row": (model.predict_proba, list(map(pl.from_pandas, frames))),
            "pandas row": (model.predict_proba, frames),
        }
    )
    our_size, peer_size = ((folder / name).stat().st_size / 1000 for name in ("model.odds", "model.cbm"))
    return times | {"file": our_size, "file, CatBoost": peer_size}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tables", nargs="*", default=TABLES)
    parser.add_argument("--folder", type=Path)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    tables = arguments.folder or tables_folder()
    with tempfile.TemporaryDirectory() as scratch:
        found = {name: measure(tables / f"{name}.parquet", Path(scratch)) for name in arguments.tables}
    results = pd.DataFrame(found)
    print(f"Times in microseconds, and files in kB:\n{results.round(1).to_string()}")
    for name in "request", "reasons", "batch", "file":
        ratio = (results.loc[f"{name}, CatBoost"] / results.loc[name]).median()
        print(f"{name}: CatBoost's is {ratio:.1f} times Oddsmith's, in the median")
