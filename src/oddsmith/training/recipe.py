"""The default recipe: what to fit, from the table's shape and the effort asked for.

Unlike members make unlike mistakes, which the blend averages away:

- *sharp* trees see every column and trust small, pure leaves;
- *paired* trees also see differences of correlated columns and pairs of categories;
- *loose* trees are deep, and choose among few columns at each split;
- the *linear* member is a ridge-logistic regression.
"""

from dataclasses import dataclass, replace

from oddsmith.bins.categories import Plan
from oddsmith.boosting.losses import LOGISTIC, SOFTMAX
from oddsmith.boosting.settings import Settings
from oddsmith.training.examples import Examples
from oddsmith.training.folds import Member

EFFORTS = ("fast", "balanced", "best")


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


def choose_recipe(examples: Examples, effort: str, seed: int) -> Recipe:
    rows, many = examples.table.rows, examples.outputs > 1
    size = min(max(rows / 10_000, 1), 100) ** 0.45  # larger tables bear larger trees
    folds = {"fast": 3, "balanced": 5, "best": 10}[effort]
    if rows > {"fast": 20_000, "balanced": 100_000, "best": 500_000}[effort]:
        folds = 1
    keeps_folds = folds > 1 and examples.time is None
    rate = {"fast": 0.15, "balanced": 0.075, "best": 0.04}[effort] * (1.8 if many else 1)
    common = Settings(
        SOFTMAX if many else LOGISTIC,
        rate,
        l2=0.3 if many else 1,
        subsample=1 if many else 0.4,
        by_gradient=not many,
        threshold_noise=1,
        shared_trees=many,
    )
    sharp = replace(common, learning_rate=0.7 * rate, max_leaves=round(28 * size), l2=common.l2 / 4)
    paired = replace(common, max_leaves=round(10 * size), feature_noise=0.6, feature_share=0.8)
    loose = replace(common, max_leaves=round(32 * size), l2=2 * common.l2, feature_share=0.3, feature_noise=1)
    kinds = {"sharp": sharp, "paired": paired, "loose": loose}
    if effort == "fast":
        kinds = {"sharp": replace(sharp, l2=common.l2, feature_noise=0.6)}
    members = tuple(
        Member(
            name,
            replace(settings, seed=seed + 1000 * k),
            round(100 / rate),
            1.3 if keeps_folds else 1.15,
            name == "paired",
        )
        for k, (name, settings) in enumerate(kinds.items())
    )
    plan = Plan(bins=128 if rows < 20_000 else 254, rates_from=17, smoothing=3, in_order=True)
    if "paired" in kinds:
        plan = replace(plan, paired_columns=8, most_pairs=28, contrasts=24)
    share = min(0.2, 100_000 / rows)
    return Recipe(
        common.loss, plan, members, effort != "fast", folds, share, 0 if keeps_folds else 1, keeps_folds
    )
