"""The default recipe: what to fit, from the table's shape and the effort asked for.

Unlike members make unlike mistakes, which the blend averages away:

- *sharp* trees see every column and trust small, pure leaves;
- *paired* trees also see differences of correlated columns and pairs of categories;
- *loose* trees are deep, and choose among few columns at each split;
- *shallow* trees have room for little but each column's own effect;
- *modest* trees are a middle way, for when there is time for one member only;
- the *linear* member is a ridge-logistic regression.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

from oddsmith.bins.categories import Plan
from oddsmith.boosting.losses import LOGISTIC, SOFTMAX
from oddsmith.boosting.settings import Settings
from oddsmith.training.examples import Material
from oddsmith.training.folds import Member


class Effort(NamedTuple):
    members: tuple[str, ...]
    linear: bool
    rate: float
    folds: int
    most_rows_for_folds: int  # beyond it, one hold-out finds the rounds and all rows are then refitted
    refits: int


_ALL = ("sharp", "paired", "loose", "shallow")
EFFORTS = {
    "fast": Effort(("modest",), linear=False, rate=0.13, folds=4, most_rows_for_folds=20_000, refits=1),
    "balanced": Effort(_ALL, linear=True, rate=0.075, folds=8, most_rows_for_folds=100_000, refits=2),
    "best": Effort(_ALL, linear=True, rate=0.03, folds=16, most_rows_for_folds=500_000, refits=4),
}


@dataclass(frozen=True)
class Recipe:
    loss: int
    plan: Plan
    members: tuple[Member, ...]
    linear: bool
    folds: int
    held_out_share: float  # where there is one fold
    refits: int  # further fits on all rows, for as many rounds as the folds took
    keeps_folds: bool  # whether the fold models predict alongside those


def choose_recipe(examples: Material, effort: str, seed: int) -> Recipe:
    rows, level = examples.table.rows, EFFORTS[effort]
    folds = 1 if rows > level.most_rows_for_folds else level.folds if rows <= 30_000 else level.folds * 2 // 3
    keeps_folds = folds > 1 and not examples.timed  # in time order, no fold has seen the latest rows
    kinds = _kinds_of_tree(rows, examples.outputs > 1, level.rate)
    overrun = 1.3 if keeps_folds and len(level.members) > 1 else 1.1
    members = tuple(
        Member(
            name,
            replace(kinds[name], seed=seed + 1000 * k),
            round(100 / level.rate),
            overrun,
            name == "paired",
        )
        for k, name in enumerate(level.members)
    )
    plan = Plan(bins=128 if rows < 20_000 else 254)
    if "paired" in level.members:
        plan = replace(plan, paired_columns=8, most_pairs=28, contrasts=24)
    refits = 0 if keeps_folds else level.refits if rows < 500_000 else 1
    held_out_share = min(0.2, 100_000 / rows)
    return Recipe(
        members[0].settings.loss, plan, members, level.linear, folds, held_out_share, refits, keeps_folds
    )


def _kinds_of_tree(rows: int, many_classes: bool, rate: float) -> dict[str, Settings]:
    size = min(max(rows / 10_000, 1), 50) ** 0.4  # larger tables bear larger trees
    rate *= math.sqrt(max(1, min(rows / 200_000, 6)))
    if many_classes:  # one tree serves all classes, each of which has less curvature to go by
        common = Settings(SOFTMAX, 1.8 * rate, l2=0.3, threshold_noise=1, shared_trees=True)
    else:
        common = Settings(LOGISTIC, rate, l2=1, threshold_noise=1, subsample=0.5, by_gradient=True)
    rate, l2, depth = common.learning_rate, common.l2, round(6 + 2 * many_classes + math.log2(size))
    return {
        "sharp": replace(
            common,
            learning_rate=0.8 * rate,
            max_leaves=round(28 * size),
            max_depth=depth,
            l2=l2 / 4,
            threshold_noise=0.5,
        ),
        "paired": replace(common, max_leaves=round(11 * size), feature_share=0.8, feature_noise=0.6),
        "modest": replace(common, max_leaves=round(12 * size), l2=2 * l2, feature_noise=0.6),
        "loose": replace(common, max_leaves=round(32 * size), l2=2 * l2, feature_share=0.3, feature_noise=1),
        "shallow": replace(common, learning_rate=1.7 * rate, max_leaves=round(5 * size), l2=l2 / 4),
    }
