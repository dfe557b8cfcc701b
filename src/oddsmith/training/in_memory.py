"""A dataset whose rows are all in this process."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from oddsmith.core.arrays import Array, Floats, Integers
from oddsmith.core.counts import choose_n_subsamples
from oddsmith.core.rows import RowMetadata
from oddsmith.core.splits import Fold, encode_groups, rank_times, take_groups
from oddsmith.data.duplicates import Copies, find_copies
from oddsmith.data.frame import TableLike, as_frame
from oddsmith.data.ranks import draw_rows
from oddsmith.data.schema import NUMBER, Schema
from oddsmith.data.table import Table
from oddsmith.data.times import read_times
from oddsmith.engine.bins.binner import BinnedRows
from oddsmith.engine.bins.categories import CategoryCounts
from oddsmith.engine.boosting.booster import ThreadedBooster
from oddsmith.engine.boosting.losses import Loss
from oddsmith.engine.jit.threads import Result, ThreadPool
from oddsmith.engine.trees.layout import FeatureInfo
from oddsmith.errors import InputError, warn
from oddsmith.model.state import ModelState, as_offset
from oddsmith.training import folds
from oddsmith.training.dataset import BinnedDataset, Dataset, DuplicateSearch, LabelledRows
from oddsmith.training.folds import BinnedFold, FoldEncoder, FoldRows
from oddsmith.training.intake import IntakeOptions
from oddsmith.training.metadata import (
    RawMetadata,
    Vectors,
    concatenate_metadata,
    encode_classes,
    explain_no_rows,
)
from oddsmith.training.weights import find_mean_weight, sum_weights_by_class, summarise_weights

_BASE_SCORE_ITERATIONS = 20


@dataclass(frozen=True)
class InMemoryDataset(Dataset):
    is_local = True
    table: Table
    metadata: RowMetadata
    validation: "InMemoryDataset | None" = None  # the user's own; its rows are also the last of `table`

    @classmethod
    def from_table(
        cls,
        X: TableLike,
        vectors: Vectors,
        offset: ArrayLike | None,
        options: IntakeOptions,
        like: ModelState | Dataset | None,
    ) -> Self:
        """Check and read the rows. With `like`, they get its columns and classes."""
        frame = as_frame(X)
        n_given = frame.n_rows
        raw = RawMetadata(vectors, n_given)
        raw.expand(choose_n_subsamples(*raw.count_people()), seed=0)
        if not isinstance(raw.kept_rows, slice):
            if not len(raw.kept_rows):
                raise explain_no_rows(raw.given)
            frame = frame.take(raw.kept_rows)
        schema, table = (
            (like.schema, like.schema.read(frame)) if like else Schema.infer(frame, options.columns)
        )
        if "counts" in raw.given and not like:
            schema = _drop_count_column(schema, table, raw["counts"][raw.kept_rows].astype(float))
            table = schema.blank_dropped(table)
        classes, labels = encode_classes(raw["y"], like.classes if like else None, options.positive)
        offsets = as_offset(offset, n_given, 1 if len(classes) == 2 else len(classes))
        mean_weight = find_mean_weight([summarise_weights(raw.weights, raw.counts)])
        metadata = RowMetadata(
            labels=labels[raw.kept_rows].astype(np.int32),
            weights=raw.normalise_weights(mean_weight),
            groups=raw.encode("groups", lambda groups: encode_groups(groups, n_given)),
            time=raw.encode("time", lambda time: rank_times(read_times(time), n_given)),
            offset=None if offsets is None else offsets.T[raw.kept_rows],
            counts=raw.counts,
            subsamples=raw.subsamples,
        )
        counts = np.bincount(metadata.labels, minlength=len(classes))
        totals = sum_weights_by_class(metadata.labels, metadata.weights, len(classes)).astype(float)
        given = raw.given if offset is None else raw.given | {"offset"}
        return cls(schema, table, classes, counts, totals, given, mean_weight, metadata)

    def with_validation(self, validation: "InMemoryDataset") -> Self:
        """Append the user's validation rows, which take the place of any split."""
        if ("offset" in validation.given) != ("offset" in self.given):
            raise InputError("give an offset for both the training and the validation rows, or for neither")
        if not validation.n_rows:
            raise InputError("validation has no rows; leave it out, or give some")
        # Each validation row is a group of its own, and later than every training row.
        new_codes = self.n_rows + np.arange(validation.n_rows)
        parts = [self.metadata, replace(validation.metadata, groups=new_codes, time=new_codes)]
        if any(part.weights is not None for part in parts):
            parts = [replace(part, weights=part.weights_or_ones()) for part in parts]
        if any(part.counts is not None for part in parts):
            parts = list(map(_with_counts, parts))
        return replace(
            self,
            table=self.table.concatenate(validation.table),
            metadata=concatenate_metadata(parts),
            class_counts=self.class_counts + validation.class_counts,
            given=self.given | {"validation"},
            validation=validation,
        )

    @property
    def training_class_counts(self) -> Integers:
        return self.class_counts - (self.validation.class_counts if self.validation else 0)

    @property
    def full_split(self) -> Fold:
        """All training rows, and the user's validation rows if there are any."""
        return Fold(np.arange(self.n_training_rows), np.arange(self.n_training_rows, self.n_rows))

    @property
    def validation_prevalence(self) -> Floats:
        if self.validation is None:
            return self.prevalence
        totals = self.validation.class_totals.copy()
        totals[totals == 0] = 0.5  # a class that the validation rows lack is rare there, not impossible
        return totals / totals.sum()

    def take(self, rows: Integers | slice) -> LabelledRows:
        return self.sample().take(rows)

    def sample(self) -> LabelledRows:
        return LabelledRows(self.table, self.metadata)

    def sample_including(self, rows: Integers) -> tuple[LabelledRows, Integers]:
        return self.sample(), rows

    def map_numbered_rows(self, function: Callable[[LabelledRows, int], Result]) -> list[Result]:
        return [function(self.sample(), 0)]

    def count_categories(self, wanted: list[tuple[int, ...]]) -> list[CategoryCounts]:
        return [CategoryCounts.from_table(self.table, columns) for columns in wanted]

    def find_sorted_times(self, ranks: list[int]) -> Array:
        assert self.metadata.time is not None
        return np.sort(self.metadata.time)[ranks]

    def halve(self, seed: int) -> list[Self]:
        training_rows, validation_rows = self.full_split
        # A half spans all periods. It keeps its times, so its own folds are still in order of time.
        metadata = replace(self.metadata.take(training_rows), time=None)
        (split,) = folds.split_rows(metadata, self.classes, 1, seed, fraction=0.5)
        shuffled = np.random.default_rng(seed).permutation(len(validation_rows))
        return [self._take_rows(rows, np.sort(shuffled[side::2])) for side, rows in enumerate(split)]

    def _take_rows(self, rows: Integers, validation_rows: Integers) -> Self:
        """Some training rows, and some validation rows, which are numbered from the first of those."""
        validation = self.validation and self.validation._take_rows(validation_rows, validation_rows[:0])
        all_rows = np.append(rows, len(self.full_split.train) + validation_rows)
        table, metadata = self.take(all_rows)
        training = metadata.take(slice(len(rows)))
        return replace(
            self,
            table=table,
            metadata=replace(metadata, groups=take_groups(self.metadata.groups, all_rows)),
            class_counts=np.bincount(metadata.labels, minlength=self.n_classes),
            class_totals=sum_weights_by_class(training.labels, training.weights, self.n_classes).astype(
                float
            ),
            validation=validation,
        )

    def compute_base_score(self, loss: Loss, class_weights: Floats) -> Floats:
        target = super().compute_base_score(loss, class_weights)
        if self.metadata.offset is None:
            return target
        # An offset leaves no closed form, so correct the score until the mean probability is the target's.
        training_rows = slice(len(self.full_split.train))
        offset = self.metadata.offset[training_rows]
        weights = folds.combine_weights(self.metadata, class_weights)[training_rows]
        base_score = target - offset.mean(axis=0)
        for _ in range(_BASE_SCORE_ITERATIONS):
            mean = np.average(loss.inverse_link(base_score + offset), axis=0, weights=weights)
            base_score = base_score + target - loss.link(np.clip(mean, 1e-12, 1 - 1e-12))
        return base_score

    def draw_rows(self, rates: Floats) -> Integers:
        return draw_rows(rates, self.metadata.labels)

    def with_schema(self, schema: Schema) -> Self:
        return replace(self, schema=schema, table=schema.reread(self.table, self.schema))

    def _group_duplicates(self, search: DuplicateSearch) -> tuple[Self, Copies]:
        assert isinstance(search.table, Table)
        copies = find_copies(search.plan, search.table, self.metadata.labels)
        return replace(self, metadata=replace(self.metadata, groups=copies.groups)), copies

    def _bin_rows(self, encoder: FoldEncoder, features: FeatureInfo, pool: ThreadPool) -> BinnedDataset:
        binned_rows = encoder.binner.bin_numbers(self.table, pool)
        return _BinnedInMemory(self, encoder, features, pool, binned_rows.missing, binned_rows)


def _drop_count_column(schema: Schema, table: Table, counts: Floats) -> Schema:
    """A row's count depends on its label, so a model that saw it would be of no use for new people."""
    if table.sparse or not np.ptp(counts) or len(schema.needed_names) == 1:
        return schema
    for position, column in enumerate(schema.columns):
        if column.kind == NUMBER and not column.kept and np.array_equal(table.column(position), counts):
            warn(f"left out {column.name!r}, since it holds the counts; they are no predictor")
            return schema.drop({position: "the counts"})
    return schema


def _with_counts(metadata: RowMetadata) -> RowMetadata:
    """Rows of one person each, described as the rows of an aggregated table are."""
    if metadata.counts is not None:
        return metadata
    return replace(metadata, counts=np.ones(metadata.n_rows, np.int64), subsamples=np.arange(metadata.n_rows))


@dataclass(frozen=True)
class _BinnedInMemory(BinnedDataset):
    dataset: InMemoryDataset
    binned_rows: BinnedRows

    def make_folds(self, n_folds: int, fraction: float, base_score: Floats, seed: int) -> list[BinnedFold]:
        if self.dataset.validation:
            return [self.make_full_fold(base_score, seed)]
        splits = folds.split_rows(self.dataset.metadata, self.dataset.classes, n_folds, seed, fraction)
        pool = self.dataset.choose_pool(self.pool)
        return pool.map(lambda k: self._make_fold(splits[k], base_score, seed + k), range(len(splits)))

    def make_full_fold(self, base_score: Floats, seed: int) -> BinnedFold:
        return self._make_fold(self.dataset.full_split, base_score, seed)

    def _make_fold(self, split: Fold, base_score: Floats, seed: int) -> BinnedFold:
        pool = self.dataset.choose_pool(self.pool)
        data = self.encoder.make_fold_data(self._get_rows(split), base_score, seed, pool)
        return BinnedFold(split.test, partial(ThreadedBooster, data), partial(folds.take_fold_data, data))

    def _get_rows(self, split: Fold) -> FoldRows:
        roles = folds.assign_roles(split, self.dataset.n_rows)
        return FoldRows(self.binned_rows, self.dataset.metadata, roles)

    def _sum_all_targets(self) -> Iterable[Floats]:
        return self.encoder.sum_targets(self._get_rows(self.dataset.full_split), seed=None)
