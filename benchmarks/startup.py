"""Whole processes: imports, and a first prediction, fit and demo, which compile, beside later ones.

python benchmarks/startup.py
"""

import os
import subprocess
import sys
import tempfile
from contextlib import chdir

from harness import fastest

FIT = """
from sklearn.datasets import load_breast_cancer
from oddsmith import {0}
X, y = load_breast_cancer(return_X_y=True)
{0}().fit(X, y).predict_proba(X)
"""
PREDICT = """
import csv, oddsmith
requests = list(csv.DictReader(open("oddsmith-demo/{0}")))
oddsmith.open_saved("oddsmith-demo/{1}").predict_proba({2})
"""
ROWS, MODEL = "biopsies.csv", "biopsies.odds"
PROGRAMS = {
    "oddsmith demo": ["-m", "oddsmith", "demo"],
    "One request to the demo's model": ["-c", PREDICT.format(ROWS, MODEL, "requests[0]")],
    "A batch through that model": ["-c", PREDICT.format(ROWS, MODEL, "requests")],
    "Fit the plain model and predict": ["-c", FIT.format("GradientBoostingClassifier")],
    "Fit the default model and predict": ["-c", FIT.format("CalibratedBoostingClassifier")],
}
IMPORTS = ["import oddsmith", "from oddsmith import GradientBoostingClassifier", "import lightgbm"]


def seconds(arguments, most=5, **environment):
    command = [sys.executable, *arguments]
    options = {"env": os.environ | environment, "check": True, "capture_output": True}
    return fastest(lambda: subprocess.run(command, **options), 10, most)


def main():
    for statement in IMPORTS:
        print(f"{statement}: {seconds(['-c', statement]):.2f} s")
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for name, arguments in PROGRAMS.items():
            with tempfile.TemporaryDirectory() as cache:
                first, later = (seconds(arguments, 1, NUMBA_CACHE_DIR=cache) for _ in range(2))
            print(f"{name}: first process {first:.1f} s, later ones {later:.1f} s", flush=True)


if __name__ == "__main__":
    main()
