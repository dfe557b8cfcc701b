"""Import time beside LightGBM's, and what the very first fit spends on compiling.

python benchmarks/startup.py
"""

import os
import subprocess
import sys
import tempfile

from harness import fastest

FIT = """
from sklearn.datasets import load_breast_cancer
from oddsmith import {0}
X, y = load_breast_cancer(return_X_y=True)
{0}().fit(X, y).predict_proba(X)
"""


def seconds(code, most=5, **environment):
    command = [sys.executable, "-c", code]
    return fastest(lambda: subprocess.run(command, env=os.environ | environment, check=True), 10, most)


def main():
    for statement in (
        "import oddsmith",
        "from oddsmith import GradientBoostingClassifier",
        "import lightgbm",
    ):
        print(f"{statement}: {seconds(statement):.2f} s")
    for name in "GradientBoostingClassifier", "CalibratedBoostingClassifier":
        with tempfile.TemporaryDirectory() as cache:
            cold, warm = (seconds(FIT.format(name), 1, NUMBA_CACHE_DIR=cache) for _ in range(2))
        print(f"{name}: first process {cold:.1f} s, later ones {warm:.1f} s")


if __name__ == "__main__":
    main()
