"""What training asks of its rows, wherever they lie. `in_memory` and `partitioned` implement it."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import ClassVar, NamedTuple, Self, TypeVar

import numpy as np

from oddsmith.core.arrays import Array, Bools, Floats, Integers
from oddsmith.core.rows import RowMetadata
from oddsmith.data.duplicates import Copies, DuplicateDecision, SearchPlan
from oddsmith.data.schema import Schema
from oddsmith.data.table import Table
from oddsmith.engine.bins.binner import Binner, SampledTable
from oddsmith.engine.bins.binning import Binning
from oddsmith.engine.bins.categories import CategoryCounts, EncodingParams
from oddsmith.engine.bins.derived import NO_DERIVED, DerivedPlan
from oddsmith.engine.bins.edges import sample_rows_evenly
from oddsmith.engine.bins.target_encoding import choose_encoded_classes
from oddsmith.engine.boosting.losses import Loss
from oddsmith.engine.jit.threads import Result, ThreadPool
from oddsmith.engine.trees.arrays import Trees
from oddsmith.engine.trees.layout import FeatureInfo
from oddsmith.errors import warn
from oddsmith.model.components.base import Component
from oddsmith.model.components.terms import TermsComponent
from oddsmith.model.components.trees import MAX_SAMPLE_ROWS, TreeEnsemble
from oddsmith.training.constraints import Constraints
from oddsmith.training.folds import N_TIME_BLOCKS, BinnedFold, FoldEncoder


class LabelledRows(NamedTuple):
    """Some rows of a dataset, in memory."""

    table: Table
    metadata: RowMetadata

    def take(self, rows: Integers | slice) -> "LabelledRows":
        return LabelledRows(self.table.take(rows), self.metadata.take(rows))


class DuplicateSearch(NamedTuple):
    """How copied rows are to be found."""

    plan: SearchPlan
    table: SampledTable  # as it was before screening, since an id that was copied with its row is evidence


@dataclass(frozen=True)
class Dataset(ABC):
    """Checked training rows. All have a positive weight, and the weights average 1 for each person."""

    is_local: ClassVar[bool]  # whether this process holds all the rows at once
    schema: Schema
    table: SampledTable
    classes: Array
    class_counts: Integers  # the rows of each class
    class_totals: Floats  # the weight of each class, without the user's validation rows
    given: frozenset[str]  # the arguments of `fit` that were given, such as "groups" and "time"
    mean_weight: float | None  # what the user's weights were divided by; None if they are all equal
    notes: tuple[str, ...] = field(default=(), kw_only=True)  # what was assumed about the rows
    search: DuplicateSearch | None = field(default=None, kw_only=True)  # screening sets it
    copy_factor: float = field(default=1.0, kw_only=True)  # copies overstate the evidence by this much
    groups_are_copies: bool = field(default=False, kw_only=True)  # if so, the user gave no groups

    @abstractmethod
    def take(self, rows: Integers | slice) -> LabelledRows:
        """Fetch some rows, given in rising order."""

    @abstractmethod
    def sample(self) -> LabelledRows:
        """Rows that stand for the whole dataset."""

    @abstractmethod
    def sample_including(self, rows: Integers) -> tuple[LabelledRows, Integers]:
        """A sample of the whole dataset that has these rows among others, and their positions in it."""

    @abstractmethod
    def map_numbered_rows(self, function: Callable[[LabelledRows, int], Result]) -> list[Result]:
        """Apply a function to each partition's rows and the number of its first, and gather the results."""

    @abstractmethod
    def count_categories(self, wanted: list[tuple[int, ...]]) -> list[CategoryCounts]:
        """The counts for each wanted column or pair of columns."""

    @abstractmethod
    def find_sorted_times(self, ranks: list[int]) -> Array:
        """`sorted(time)[ranks]`."""

    @abstractmethod
    def draw_rows(self, rates: Floats) -> Integers:
        """`ranks.draw_rows` over all rows."""

    @abstractmethod
    def with_schema(self, schema: Schema) -> Self:
        """The same rows under a schema that screening has made of this one."""

    @abstractmethod
    def _group_duplicates(self, search: DuplicateSearch) -> tuple[Self, Copies | DuplicateDecision]: ...

    @abstractmethod
    def _bin_rows(self, encoder: FoldEncoder, features: FeatureInfo, pool: ThreadPool) -> "BinnedDataset": ...

    @property
    def n_rows(self) -> int:
        return self.table.n_rows

    @property
    def n_people(self) -> int:
        """The training rows that an aggregated table stands for. Of any other table, its rows."""
        return round(self.class_totals.sum()) if "counts" in self.given else self.n_rows

    @property
    def training_class_counts(self) -> Integers:
        """The rows of each class, without the user's validation rows."""
        return self.class_counts

    @property
    def n_training_rows(self) -> int:
        """These come first. The user's validation rows follow."""
        return int(self.training_class_counts.sum())

    @property
    def n_classes(self) -> int:
        return len(self.classes)

    @property
    def n_outputs(self) -> int:
        """Two classes have one score, and more have one each."""
        return 1 if self.n_classes == 2 else self.n_classes

    @property
    def prevalence(self) -> Floats:
        return self.class_totals / self.class_totals.sum()

    @property
    def validation_prevalence(self) -> Floats:
        """The prevalence in the population that the folds' validation rows stand for."""
        return self.prevalence

    def map_rows(self, function: Callable[[LabelledRows], Result]) -> list[Result]:
        """Apply a function to each partition's rows, validation rows included, and gather the results."""
        return self.map_numbered_rows(lambda rows, _: function(rows))

    def choose_pool(self, pool: ThreadPool) -> ThreadPool:
        """The pool for several passes over the rows at once. Over partitions, each takes its own threads."""
        return pool.for_arrays(self.n_rows) if self.is_local else ThreadPool(1)

    def with_duplicates_grouped(self) -> Self:
        """Make a group of a row's copies, or of one person's rows, unless the user has said how to split."""
        if self.search is None or self.search.plan.duplicates == "independent":
            return self
        if self.given & {"groups", "validation"}:
            return self
        if self.search.plan.duplicates == "auto" and self.given & {"time", "counts"}:
            return self
        dataset, decision = self._group_duplicates(self.search)
        dataset = replace(dataset, groups_are_copies=True)
        if decision.note is None:
            return dataset
        if decision.is_doubtful:
            warn(decision.note)
        return replace(
            dataset, notes=(*self.notes, decision.note), search=None, copy_factor=decision.copy_factor
        )

    def halve(self, seed: int) -> list[Self]:
        """Two random halves, with whole groups and about half of each class and of any validation rows."""
        raise NotImplementedError("only a dataset that is local can be halved")

    def compute_base_score(self, loss: Loss, class_weights: Floats) -> Floats:
        """The constant scores that, with any offset, predict the weighted prevalence."""
        return loss.base_score(np.maximum(self.class_totals, 1e-9) * class_weights)

    def bin(
        self,
        encoding: EncodingParams,
        constraints: Constraints,
        class_weights: Floats,
        pool: ThreadPool,
        earlier: Binning | None = None,
        derived: DerivedPlan = NO_DERIVED,
    ) -> "BinnedDataset":
        """Choose the encodings and the bins, and bin the rows. `earlier` is for a warm start."""
        encoded_classes = choose_encoded_classes(self.class_counts)
        binner = Binner(
            self.schema,
            self.table,
            self.count_categories,
            len(encoded_classes),
            encoding,
            pool,
            earlier,
            derived,
        )
        block_end_times = None
        if "time" in self.given and binner.encoders:
            ends = [math.ceil(block * self.n_rows / N_TIME_BLOCKS) for block in range(1, N_TIME_BLOCKS)]
            block_end_times = self.find_sorted_times([end - 1 for end in ends])
        encoder = FoldEncoder(binner, class_weights, encoded_classes, block_end_times)
        features = FeatureInfo(
            binner.n_bins, binner.ordered, *constraints.map_to_features(binner.sources, binner.ordered)
        )
        binned = self._bin_rows(encoder, features, pool)
        if earlier:
            binned.make_binning()  # it may refuse the new rows, which is better learnt before boosting
        return binned


DatasetType = TypeVar("DatasetType", bound=Dataset)


@dataclass(frozen=True)
class BinnedDataset(ABC):
    """A dataset whose numbers are binned. Target encodings depend on the fold, so each fold adds its own."""

    dataset: Dataset
    encoder: FoldEncoder
    features: FeatureInfo
    pool: ThreadPool
    missing: Bools  # whether each numeric feature has a missing value in any row

    @abstractmethod
    def make_folds(self, n_folds: int, fraction: float, base_score: Floats, seed: int) -> list[BinnedFold]:
        """Up to `n_folds` folds. If that is 1, it holds out `fraction`. Fold k is encoded with `seed` + k."""

    @abstractmethod
    def make_full_fold(self, base_score: Floats, seed: int) -> BinnedFold:
        """The fold of all training rows. It holds out only what the user gave as `validation`."""

    @abstractmethod
    def _sum_all_targets(self) -> Iterable[Floats]:
        """`FoldEncoder.sum_targets` over all training rows, in one block."""

    @property
    def is_pair_feature(self) -> Bools:
        """Whether each feature is only for the members that use pairs of columns."""
        return self.encoder.binner.is_pair_feature

    def make_binning(self) -> Binning:
        """The bins and encodings for new rows."""
        return self._binning

    @cached_property
    def _binning(self) -> Binning:
        return self.encoder.binner.make_binning(self.missing, self._sum_all_targets())

    def make_components(
        self, trees: Trees, base_score: Floats, others: Sequence[Component] = ()
    ) -> tuple[TreeEnsemble, *tuple[Component, ...]]:
        """The fitted trees, and then the `others`. Terms share the trees' bins, to bin rows once."""
        table, metadata = self.dataset.take(sample_rows_evenly(self.dataset.n_rows, MAX_SAMPLE_ROWS))
        cuts = [each.cuts for each in others if isinstance(each, TermsComponent)]
        ensemble = TreeEnsemble.from_rows(
            self.make_binning(), trees, base_score, table, metadata.weights, self.pool, cuts
        )
        others = [
            each.rebin(ensemble.binning) if isinstance(each, TermsComponent) else each for each in others
        ]
        return ensemble, *others
