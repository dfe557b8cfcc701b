"""The parameters of one booster."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from oddsmith.engine.boosting.losses import LOGISTIC, Loss
from oddsmith.engine.trees.records import TreeParams, WeightLimits


class RoundParams(NamedTuple):
    """What kernels need to know of a round, besides the limits on its trees."""

    loss_code: int
    seed: np.uint64
    subsample: float
    by_gradient: bool
    shared_trees: bool
    scores_out_of_bag: bool
    n_training_rows: int  # over all shards


@dataclass(frozen=True)
class BoosterParams:
    loss: Loss = LOGISTIC
    learning_rate: float = 0.1
    max_leaves: int | None = None
    max_depth: int | None = None
    min_rows: int = 1  # in a leaf
    min_rows_to_split: int = 2
    min_hessian: float = 0.0  # the weighted sum in a leaf
    l2: float = 0.0  # added to that sum
    weight_limits: WeightLimits | None = None  # not with `by_gradient` or `shared_trees`
    subsample: float = 1.0  # the fraction of rows that a tree is grown on
    by_gradient: bool = False  # sample rows by the size of their gradients, as minimal variance sampling does
    feature_fraction: float = 1.0  # of the features, drawn anew for each node
    threshold_noise: float = 0.0  # up to this fraction is taken at random off the gain of each threshold
    feature_noise: float = 0.0  # the same, with one draw for all thresholds of a feature
    stride: int = 1  # a node tries one threshold in so many
    shared_trees: bool = False  # one tree a round, with a value for every class in each leaf
    scores_out_of_bag: bool = False  # measure each round on the rows that uniform sampling left out
    seed: int = 0

    # Both methods convert every value, since an int in place of a float would compile the kernels again.

    def make_tree_params(self, n_training_rows: int, n_features: int) -> TreeParams:
        max_depth = int(self.max_depth or n_training_rows)
        possible_leaves = min(n_training_rows // self.min_rows, 2 ** min(max_depth, 40))
        return TreeParams(
            max_leaves=int(max(2, min(self.max_leaves or n_training_rows, possible_leaves))),
            max_depth=max_depth,
            best_first=self.max_leaves is not None,
            min_rows=int(self.min_rows),
            min_rows_to_split=int(max(self.min_rows_to_split, 2 * self.min_rows)),
            min_hessian=float(self.min_hessian),
            l2=float(self.l2),
            learning_rate=float(self.learning_rate),
            coupling=float(self.loss.coupling),
            n_features_per_node=max(1, round(self.feature_fraction * n_features)),
            threshold_noise=float(self.threshold_noise),
            feature_noise=float(self.feature_noise),
            stride=int(self.stride),
        )

    def make_round_params(self, n_training_rows: int) -> RoundParams:
        return RoundParams(
            loss_code=self.loss.code,
            seed=np.uint64(self.seed),
            subsample=float(self.subsample),
            by_gradient=bool(self.by_gradient),
            shared_trees=bool(self.shared_trees),
            scores_out_of_bag=bool(self.scores_out_of_bag),
            n_training_rows=n_training_rows,
        )
