"""Seconds for each operation on a fitted model, through arrays, pandas, polars and the command line.

python benchmarks/interfaces.py [ROWS ...]

The frames and the file have two text columns where the array has numbers. Shell times are whole processes.
"""

import subprocess
import sys
import tempfile
import warnings
from contextlib import chdir

import numpy as np
import pandas as pd
import polars as pl
from harness import fastest, simulate

import oddsmith

EXPLAINED = 2000  # rows


def in_python(X, y):
    plain = oddsmith.GradientBoostingClassifier()
    model, policy = oddsmith.CalibratedBoostingClassifier(effort="fast"), oddsmith.Policy(1, 4)
    return {
        "fit, plain": lambda: plain.fit(X, y),
        "fit, fast": lambda: model.fit(X, y),
        "predict": lambda: model.predict_proba(X),
        "predict one row": lambda: model.predict_proba(X[:1]),
        "decide": lambda: model.decide(X, policy, reasons=0),
        f"explain up to {EXPLAINED}": lambda: model.explain(X[:EXPLAINED]),
        "adapt": lambda: model.recalibrate(X, y),
        "monitor": lambda: model.monitor(X),
        "evaluate": lambda: oddsmith.evaluate(y, model.predict_proba(X)),
        "save and load": lambda: (model.save("model.odds"), oddsmith.load("model.odds")),
    }


def in_shell(frame, y):
    table = frame.with_columns(y=y)
    table.write_csv("all.csv")
    table.tail(-1).write_csv("new.csv")
    table.head(1).write_csv("one.csv")
    table.head(EXPLAINED).write_csv("some.csv")
    commands = {
        "fit, fast": "fit all.csv --target y --effort fast -o shell.odds",
        "predict": "predict shell.odds new.csv -o out.csv",
        "predict one row": "predict shell.odds one.csv",
        "decide": "predict shell.odds new.csv --false-positive 1 --false-negative 4 -o out.csv",
        f"explain up to {EXPLAINED}": "explain shell.odds some.csv",
        "adapt": "adapt shell.odds new.csv --target y -o adapted.odds",
        "monitor": "monitor shell.odds new.csv",
        "evaluate": "evaluate new.csv --model shell.odds --target y",
    }
    return {name: lambda words=words: run(words) for name, words in commands.items()}


def run(words):
    done = subprocess.run([sys.executable, "-m", "oddsmith", *words.split()], capture_output=True, text=True)
    if done.returncode not in (0, 3):  # 3 is a drift alarm
        raise SystemExit(done.stderr)


def main(sizes):
    warnings.simplefilter("ignore")
    for rows in sizes:
        X, y = simulate(rows, 20)
        text = {
            f"column_{k}": np.char.add("v", np.round(X[:, k] * 4**k).astype(int).astype(str)) for k in (0, 3)
        }
        frame = pl.DataFrame(X).with_columns(**{name: pl.Series(values) for name, values in text.items()})
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            ways = {"arrays": X, "pandas": frame.to_pandas(), "polars": frame}
            jobs = {way: in_python(table, y) for way, table in ways.items()} | {"shell": in_shell(frame, y)}
            times = {
                way: {name: fastest(job, 1.5, 5) for name, job in own.items()} for way, own in jobs.items()
            }
        print(f"\n{rows:,} rows\n{pd.DataFrame(times).round(5)}", flush=True)


if __name__ == "__main__":
    main([int(size) for size in sys.argv[1:]] or [1000, 2_000_000])
