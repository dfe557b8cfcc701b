"""As a program, this boosts one round on two rows. That compiles the slowest kernel, and saves it."""

import numpy as np

from oddsmith.engine.bins.codes import allocate_codes
from oddsmith.engine.boosting.booster import ThreadedBooster
from oddsmith.engine.boosting.fold_data import FoldData
from oddsmith.engine.boosting.params import BoosterParams
from oddsmith.engine.jit.threads import ThreadPool
from oddsmith.engine.trees.layout import FeatureInfo


def boost_one_round() -> None:
    labels = np.arange(2)
    weights = np.ones(2, np.float32)
    data = FoldData.from_rows(allocate_codes(1, 2), labels, weights, np.zeros(2, bool), np.zeros((1, 1)))
    features = FeatureInfo(np.array([2]), np.array([True]), np.array([0]), np.array([1]))
    ThreadedBooster(data, features, BoosterParams(), ThreadPool(1)).advance(1)


if __name__ == "__main__":
    boost_one_round()
