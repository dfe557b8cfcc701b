"""What every component of a model can do."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any, ClassVar, NamedTuple, Self, TypeVar

from oddsmith.core.arrays import Bools, Floats, Integers
from oddsmith.data.schema import Schema
from oddsmith.data.table import Table
from oddsmith.engine.bins.derived import CutPoints
from oddsmith.engine.bins.numbers import NO_LIMITS
from oddsmith.model.components.description import ComponentDescription
from oddsmith.model.components.row_plan import RowPlan

__all__ = ["FEW_ROWS", "Component", "CutPoints", "ScoringBatch", "Stage", "UnseenRows", "join_unseen"]

FEW_ROWS = 4  # up to this many rows are scored one at a time, which is quicker than scoring a block

UnseenRows = dict[int, Bools]  # by position, for the columns that have any unseen value
Result = TypeVar("Result")


def join_unseen(parts: Iterable[UnseenRows]) -> UnseenRows:
    """Join what several components have found."""
    joined: UnseenRows = {}
    for part in parts:
        joined |= {position: rows | joined.get(position, False) for position, rows in part.items()}
    return joined


class ScoringBatch:
    """Rows that are scored together, and the work on them that components share, such as binning."""

    def __init__(self, table: Table, used_columns: Integers, code_limits: Floats = NO_LIMITS) -> None:
        self.table = table
        self.used_columns = used_columns  # the positions of the columns that any component reads
        self.code_limits = code_limits  # as in `model.missing_codes`
        self.may_hold_codes = False  # binning sets this if any value reaches those limits
        self._results: dict[Hashable, Any] = {}

    def compute_once(self, key: Hashable, compute: Callable[[], Result]) -> Result:
        """Call `compute`, unless a component has already asked for `key`."""
        if key not in self._results:
            self._results[key] = compute()
        return self._results[key]


class Stage(NamedTuple):
    """A part of a component's score, such as a round of boosting."""

    name: str
    increments: Floats  # (n_outputs, n_rows)
    positions: tuple[int, ...] = ()  # of its columns, if it is one term of an additive model


class Component(ABC):
    """One summand of a model's score. A new kind of member needs a `@stored` dataclass of this type.

    A component reads `batch.table`, in whatever way it likes; `BinnedComponent` serves those that read bins.
    `n_outputs` is 1 for two classes, and otherwise the number of classes.
    """

    has_exact_shap_values: ClassVar[bool] = True  # if not, they are estimates that still add up
    base_score: Floats  # (n_outputs,): the constant part of the score

    @property
    @abstractmethod
    def used_columns(self) -> Integers:
        """The sorted positions of the columns that the score depends on."""

    @property
    @abstractmethod
    def n_features(self) -> int:
        """How many features are made for each row. This sets the memory that a batch takes."""

    @property
    @abstractmethod
    def steps_per_row(self) -> int:
        """The work of scoring a row, in units of one leaf of a tree. This sets batch sizes and threads."""

    @property
    @abstractmethod
    def shap_base(self) -> Floats:
        """(n_outputs,): the expected score when no column is known."""

    @abstractmethod
    def summarise(self) -> str:
        """Give the kind and size in a few words, such as "100 trees"."""

    @abstractmethod
    def check_against(self, schema: Schema) -> None:
        """Raise `ModelFileError` unless the component can read tables of this schema."""

    @abstractmethod
    def score(self, batch: ScoringBatch) -> Floats:
        """Compute (n_outputs, n_rows) scores, which include the base score."""

    @abstractmethod
    def plan_row(self, row: RowPlan) -> Floats:
        """Add the steps that score a lone row, and give the (n_outputs, 1) array that they write.

        The score must have the same bits as from `score`. The steps must give up at an unseen value.
        """

    @abstractmethod
    def score_in_stages(self, batch: ScoringBatch, max_stages: int | None) -> Iterator[Stage]:
        """Yield parts that add up to the scores less the base score. With no limit, yield the finest."""

    @abstractmethod
    def find_unseen(self, batch: ScoringBatch, schema: Schema) -> UnseenRows:
        """Find the values of a kind that training never met."""

    @abstractmethod
    def compute_shap_values(self, batch: ScoringBatch) -> Floats:
        """Compute (n_rows, used columns, n_outputs) values that add up to the scores less `shap_base`."""

    @abstractmethod
    def compute_gains(self, n_columns: int) -> Floats:
        """Compute how much of the fall in training loss is due to each column."""

    @abstractmethod
    def find_cut_points(self, table: Table, position: int) -> Iterator[CutPoints]:
        """Yield the values of a numeric column across which counterfactuals should move these rows."""

    @abstractmethod
    def describe(self, schema: Schema) -> ComponentDescription:
        """Restate the component for export, in a form that belongs to no file format."""

    def compute_derived_gains(self, schema: Schema) -> dict[str, float]:
        """Compute the gain of each derived feature that is used, by its name."""
        return {}

    def has_learnt_unseen(self, position: int) -> bool:
        """Whether this column's unseen values score as its rarest categories did, and not as unknown."""
        return False

    def select_columns(self, positions: Integers) -> Self | None:
        """Optional, for speed on wide sparse tables: a copy that reads a table of these columns alone."""
        return None
