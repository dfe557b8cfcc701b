"""The default recipe: what to fit, from the table's shape and the effort asked for."""

from dataclasses import dataclass

from oddsmith.bins.categories import Plan
from oddsmith.boosting.losses import LOGISTIC, SOFTMAX
from oddsmith.boosting.settings import Settings
from oddsmith.training.examples import Examples
from oddsmith.training.folds import Member

EFFORTS = ("fast", "balanced", "best")


@dataclass(frozen=True)
class Recipe:
    plan: Plan
    folds: int
    members: tuple[Member, ...]


def choose_recipe(examples: Examples, effort: str, seed: int) -> Recipe:
    loss = SOFTMAX if examples.outputs > 1 else LOGISTIC
    settings = Settings(loss, 0.07, max_leaves=24, l2=3, min_hessian=0.1, feature_share=0.35, seed=seed)
    return Recipe(Plan(), 5, (Member("trees", settings, 2000, 1.3),))
