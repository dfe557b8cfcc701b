"""Cache five kinds of model's scores on the real tables, for calibration_quality.py.

    ODDSMITH_DATA=... python benchmarks/calibration_scores.py CACHE_FOLDER

Each model is fitted on a third of a table (at most 2,000 rows) and scores up to 16,000 of the others.
"""

import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from harness import table_paths
from lightgbm import LGBMClassifier
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.model_selection import train_test_split
from sklearn.naive_bayes import GaussianNB
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC

MODELS = {
    "svm": lambda: SVC(),
    "forest": lambda: RandomForestClassifier(random_state=0),
    "bayes": lambda: GaussianNB(),
    "network": lambda: MLPClassifier((32,), learning_rate_init=0.003, max_iter=60, random_state=0),
    "lightgbm": lambda: LGBMClassifier(n_jobs=1, verbose=-1),
}


def prepared(path):
    """Numeric training rows, and shuffled rows to score."""
    table = pd.read_parquet(path).drop(columns="fold")
    y = pd.factorize(table.pop("target"), sort=True)[0]
    numbers = [name for name in table if pd.api.types.is_numeric_dtype(table[name])]
    text = [name for name in table if name not in numbers]
    table = table.astype(dict.fromkeys(text, str) | dict.fromkeys(numbers, float))
    train, rest = train_test_split(
        np.arange(len(y)), train_size=min(len(y) // 3, 2000), stratify=y, random_state=0
    )
    rest = rest[:16_000]
    rest = rest[np.isin(y[rest], y[train])]
    y = np.searchsorted(np.unique(y[train]), y)
    encoder = make_column_transformer(
        (make_pipeline(SimpleImputer(), StandardScaler()), numbers),
        (OneHotEncoder(handle_unknown="ignore", max_categories=10, sparse_output=False), text),
    ).fit(table.iloc[train])
    return encoder.transform(table.iloc[train]), y[train], encoder.transform(table.iloc[rest]), y[rest]


def main(cache):
    cache.mkdir(parents=True, exist_ok=True)
    for path in table_paths():
        X, y, X_rest, y_rest = prepared(path)
        scores = {}
        for name, make in MODELS.items():
            model = make().fit(X, y)
            scores[name] = model.decision_function(X_rest) if name == "svm" else model.predict_proba(X_rest)
        np.savez(cache / path.stem, y=y_rest, **scores)
        print(path.stem, flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main(Path(sys.argv[1]))
