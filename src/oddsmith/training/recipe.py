"""The default recipe: which members, features and folds to use, from the table's shape and the effort."""

import math
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from oddsmith.engine.bins.categories import EncodingParams
from oddsmith.engine.boosting.losses import LOGISTIC, SOFTMAX
from oddsmith.engine.boosting.params import BoosterParams
from oddsmith.training.boosted_members import make_boosted_members
from oddsmith.training.dataset import Dataset
from oddsmith.training.linear import LinearMember
from oddsmith.training.members import Member
from oddsmith.training.neural.sizing import choose_neural_members
from oddsmith.training.partitioned.metadata import can_gather
from oddsmith.training.stacking import StackedRecipe
from oddsmith.training.stopping import OverrunStopping
from oddsmith.training.text_member import TextMember
from oddsmith.training.thinning import ROWS_PER_EVENT, Thinning, count_people_by_class, plan_thinning

Effort = Literal["fast", "balanced", "best"]


class _Level(NamedTuple):
    boosted_members: tuple[str, ...]  # see `make_boosted_members`. If the first is far behind, none follows
    learning_rate: float
    n_folds: int
    max_size_for_folds: int  # above it, one validation set finds the rounds, and all rows are then refitted
    n_refits: int


_SINGLE = ("medium_trees",)
_VARIED = ("pair_trees", "low_penalty_trees", "random_trees", "small_trees")
EFFORTS = {
    "fast": _Level(_SINGLE, learning_rate=0.13, n_folds=4, max_size_for_folds=20_000, n_refits=1),
    "balanced": _Level(_VARIED, learning_rate=0.075, n_folds=8, max_size_for_folds=100_000, n_refits=2),
    "best": _Level(_VARIED, learning_rate=0.06, n_folds=16, max_size_for_folds=500_000, n_refits=3),
}

# Folds.
_MAX_SIZE_FOR_ALL_FOLDS = 25_000
_MIN_FOLDS = 3
_MAX_ROWS_IN_ALL_FOLDS = 10_000_000
_MAX_VALIDATION_FRACTION = 0.2
_MAX_VALIDATION_SIZE = 100_000
_MIN_SIZE_FOR_ONE_REFIT = 500_000

# Rounds and learning rates.
_MAX_TOTAL_RATE = 100  # the rounds times the base learning rate
_ROWS_FOR_ALL_ROUNDS = 500
_MIN_ROUNDS_SHARE_FOR_FEW_ROWS = 0.25
_MIN_ROUNDS_SHARE_FOR_MANY_CLASSES = 0.1
_MAX_SIZE_FOR_BASE_RATE = 200_000
_MAX_RATE_FACTOR = 2.45  # for a large table, and again for many classes
_SOFTMAX_RATE_FACTOR = 1.8
_USUAL_CLASSES = 20

# Features.
_MIN_ROWS_FOR_ALL_BINS = 20_000
_MAX_ROWS_FOR_ALL_DIFFERENCES = 30_000
_MAX_PARTITIONED_ROWS_FOR_PAIRS = 20_000_000  # pair features can double the memory that a row takes
_MAX_PARTITIONED_PAIR_CATEGORIES = 1 << 16  # this bounds the sums that workers send back


def choose_recipe(dataset: Dataset, effort: Effort, seed: int) -> StackedRecipe:
    level = EFFORTS[effort]
    size, rarest_size = _measure_sizes(dataset)
    thinning = plan_thinning(dataset, seed)
    n_folds = _choose_n_folds(dataset, level, size, thinning)
    # The folds' own models predict, unless there is only one, or time order hid the latest rows from them.
    bagged = n_folds > 1 and "time" not in dataset.given
    if bagged or "validation" in dataset.given:
        n_refits = 0
    else:
        n_refits = level.n_refits if size < _MIN_SIZE_FOR_ONE_REFIT else 1
    overrun = 1.3 if bagged and effort != "fast" else 1.1
    stopping = OverrunStopping(_choose_max_rounds(dataset, level), overrun)
    common = _choose_common_params(dataset, size, level.learning_rate, seed)

    # The boosted members come last, so that they can give up early if they are far behind.
    members: list[Member] = []
    if dataset.schema.text_positions:
        members.append(TextMember("text", uses_pairs=False))
    members.append(LinearMember("linear", uses_pairs=False, loss=common.loss))
    members += choose_neural_members(dataset, effort, common.loss, seed)
    boosted = make_boosted_members(size, rarest_size, dataset.n_classes, common, stopping)
    if effort == "balanced" and dataset.n_classes > 2:
        del boosted["random_trees"]  # the network finds their smooth boundaries, and needs their time
    members += [boosted[name] for name in level.boosted_members if name in boosted]
    return StackedRecipe(
        encoding=_choose_encoding(dataset, with_pairs=any(member.uses_pairs for member in members)),
        thinning=thinning,
        loss=common.loss,
        members=tuple(members),
        n_folds=n_folds,
        validation_fraction=min(_MAX_VALIDATION_FRACTION, _MAX_VALIDATION_SIZE / size),
        n_refits=n_refits,
        seed=seed,
    )


def _measure_sizes(dataset: Dataset) -> tuple[int, int]:
    """The rows that a table is worth in all, and for its rarest class.

    Other rows add little to what is known of a class, once they far outnumber it.
    """
    people = count_people_by_class(dataset)
    n_events = np.array([people.sum() - people.max(), people.min()])
    size, rarest_size = np.clip(ROWS_PER_EVENT * n_events, 1, dataset.n_rows).astype(int).tolist()
    return size, rarest_size


def _measure_class_load(n_classes: int) -> float:
    """The time and room that a tree takes, against the usual. Each leaf has a value for each class."""
    return max(1, n_classes / _USUAL_CLASSES)


def _choose_n_folds(dataset: Dataset, level: _Level, size: int, thinning: Thinning | None) -> int:
    """A larger table needs less averaging. All folds are in memory at once, with a score for each class."""
    if not (dataset.is_local or thinning or can_gather(dataset.n_rows)):
        return 1
    n_fitted_rows = thinning.n_rows if thinning else dataset.n_rows
    class_load = _measure_class_load(dataset.n_classes)
    n_affordable = int(_MAX_ROWS_IN_ALL_FOLDS / n_fitted_rows / class_load)
    if size > level.max_size_for_folds or n_affordable < _MIN_FOLDS:
        return 1
    load = max(size / _MAX_SIZE_FOR_ALL_FOLDS, class_load)
    return min(n_affordable, max(_MIN_FOLDS, round(level.n_folds / math.sqrt(load))))


def _choose_max_rounds(dataset: Dataset, level: _Level) -> int:
    """Only a table whose classes can be told apart almost surely comes near this limit."""
    share_for_rows = max(dataset.n_people / _ROWS_FOR_ALL_ROUNDS, _MIN_ROUNDS_SHARE_FOR_FEW_ROWS)
    share_for_classes = max(1 / _measure_class_load(dataset.n_classes), _MIN_ROUNDS_SHARE_FOR_MANY_CLASSES)
    return round(_MAX_TOTAL_RATE / level.learning_rate * min(share_for_rows, share_for_classes))


def _choose_encoding(dataset: Dataset, with_pairs: bool) -> EncodingParams:
    n_rows = dataset.n_rows
    encoding = EncodingParams(max_bins=128 if n_rows < _MIN_ROWS_FOR_ALL_BINS else 254)
    if not dataset.is_local:
        with_pairs = with_pairs and n_rows <= _MAX_PARTITIONED_ROWS_FOR_PAIRS
        encoding = replace(encoding, max_pair_categories=_MAX_PARTITIONED_PAIR_CATEGORIES)
    if not with_pairs:
        return encoding
    encoding = replace(encoding, max_paired_columns=8, max_pair_features=28, max_combinations=12)
    return replace(encoding, max_differences=48 if n_rows <= _MAX_ROWS_FOR_ALL_DIFFERENCES else 24)


def _choose_common_params(dataset: Dataset, size: int, learning_rate: float, seed: int) -> BoosterParams:
    # A large table allows larger steps, and many classes need them, since they get fewer rounds.
    for load in max(1, size / _MAX_SIZE_FOR_BASE_RATE), _measure_class_load(dataset.n_classes):
        learning_rate *= min(math.sqrt(load), _MAX_RATE_FACTOR)
    common = BoosterParams(LOGISTIC, learning_rate, threshold_noise=1, seed=seed)
    if dataset.n_classes == 2:
        # Sampling rows that each stand for many people would add far more noise than the counts have.
        subsample = 1.0 if dataset.n_people > dataset.n_rows else 0.5
        return replace(common, l2=1, subsample=subsample, by_gradient=subsample < 1)
    # One tree serves all classes. Each class has smaller hessians, and so needs less regularisation.
    learning_rate *= _SOFTMAX_RATE_FACTOR
    return replace(common, loss=SOFTMAX, learning_rate=learning_rate, l2=0.3, shared_trees=True)
