"""What a member of the default model must do.

To add a member, implement `Member` and list it in `recipe.py`. If its models are neither trees nor additive
effects, let them subclass `StandaloneModel`, which builds a `Component` of their own.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self

import numpy as np

from oddsmith.core.arrays import Floats
from oddsmith.engine.trees.arrays import Trees
from oddsmith.model.components.base import Component
from oddsmith.training.dataset import BinnedDataset
from oddsmith.training.folds import BinnedFold
from oddsmith.training.progress import FitMonitor


class StandaloneModel(ABC):
    """One fold's model, of a member that brings a component of its own."""

    @classmethod
    @abstractmethod
    def make_component(cls, models: Sequence[Self], weight: float, binned: BinnedDataset) -> Component:
        """A component that scores `weight` times the mean of the models' scores."""


FoldModels = Sequence[Trees] | Sequence[StandaloneModel]


class MemberFit(NamedTuple):
    models: FoldModels  # one for each fold, and then one for each refit
    out_of_fold: Floats  # (n_rows, n_outputs): what it adds to the base score of each fold's validation rows
    training_losses: Floats = np.zeros(0)  # after each round, if it is fitted in rounds
    validation_losses: Floats = np.zeros(0)


@dataclass(frozen=True)
class Member(ABC):
    """One learner of the default model."""

    relative_cost: ClassVar[int]  # the time limit and the progress bar are divided in proportion to this
    grows_trees: ClassVar[bool] = False
    is_linear: ClassVar[bool] = False  # if so, it gets most of the weight on a tiny table
    is_optional: ClassVar[bool] = False  # if so, it is kept only if it clearly improves on the others
    name: str
    uses_pairs: bool  # whether it needs the features that are made from pairs of columns

    @abstractmethod
    def fit(
        self, binned: BinnedDataset, folds: list[BinnedFold], refits: list[BinnedFold], monitor: FitMonitor
    ) -> MemberFit | None:
        """Tune and fit on `folds`, then fit the same way on `refits`, which have no validation rows.

        Return None if the member does not suit the dataset. Other members are fitted at the same time.
        """

    def with_rival(self, get_loss: Callable[[], float]) -> Self:
        """The member, which may give up if it cannot come near the best loss of those before it.

        They may still be at work, so `get_loss` may give a lower loss each time.
        """
        return self

    def cut_short(self, fit: MemberFit, rival_loss: float) -> Self | None:
        """If the member would have given up sooner had it known `rival_loss`, a member that stops there."""
        return None
