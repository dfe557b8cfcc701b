"""A dataset in partitions. Each is binned where it lies, and only samples and sums travel."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from oddsmith.core.arrays import Array, Floats, Integers
from oddsmith.core.rows import RowMetadata
from oddsmith.core.splits import encode_groups, rank_times
from oddsmith.data import duplicates
from oddsmith.data.duplicates import DuplicateDecision
from oddsmith.data.frame import TableLike
from oddsmith.data.ranks import draw_rows
from oddsmith.data.schema import Schema
from oddsmith.engine.bins.binner import ROWS_FOR_EDGES, BinnedRows
from oddsmith.engine.bins.categories import CategoryCounts
from oddsmith.engine.bins.edges import sample_rows_evenly
from oddsmith.engine.boosting.fold_data import FoldData
from oddsmith.engine.boosting.shard_worker import BuildFoldData
from oddsmith.engine.jit.threads import Result, ThreadPool
from oddsmith.engine.trees.layout import FeatureInfo
from oddsmith.training import folds
from oddsmith.training.dataset import BinnedDataset, Dataset, DuplicateSearch, LabelledRows
from oddsmith.training.folds import BinnedFold, FoldEncoder, FoldRows, RowRoles
from oddsmith.training.intake import IntakeOptions
from oddsmith.training.metadata import Vectors, concatenate_metadata
from oddsmith.training.partitioned.booster import PartitionedBooster, PartitionedFoldData
from oddsmith.training.partitioned.metadata import can_gather, read_metadata
from oddsmith.training.partitioned.partitions import Partitions, find_order_statistics
from oddsmith.training.partitioned.splits import MAX_SCORED_ROWS, hold_out_in_place
from oddsmith.training.partitioned.table import TableParts, read_partitions
from oddsmith.training.weights import sum_weights_by_class


@dataclass(frozen=True)
class PartitionedDataset(Dataset):
    is_local = False
    table: TableParts
    metadata: Partitions[RowMetadata]

    @classmethod
    def from_partitions(
        cls,
        raw: Partitions[TableLike],
        vectors: Partitions[Vectors],
        given: frozenset[str],
        options: IntakeOptions,
    ) -> Self:
        metadata, kept_rows, starts, classes, mean_weight = read_metadata(vectors, given, options.positive)
        n_classes = len(classes)
        counts = metadata.map(lambda part: np.bincount(part.labels, minlength=n_classes)).combine(np.add)
        totals = metadata.map(lambda part: sum_weights_by_class(part.labels, part.weights, n_classes))
        schema, table = read_partitions(raw, kept_rows, starts, options.columns)
        class_totals = totals.combine(np.add).astype(float)
        return cls(schema, table, classes, counts, class_totals, given, mean_weight, metadata)

    def take(self, rows: Integers | slice) -> LabelledRows:
        metadata = self._take_metadata(rows)
        groups = encode_groups(metadata.groups, metadata.n_rows)
        time = rank_times(metadata.time, metadata.n_rows)
        metadata = replace(metadata, labels=metadata.labels.astype(np.int32), groups=groups, time=time)
        return LabelledRows(self.table.take(rows), metadata)

    def sample(self) -> LabelledRows:
        table, metadata = self.take(sample_rows_evenly(self.n_rows, ROWS_FOR_EDGES))
        if table.n_rows < self.n_rows:  # weight the sample so that it has the prevalence of the whole
            totals = sum_weights_by_class(metadata.labels, metadata.weights, self.n_classes).astype(float)
            ratios = self.prevalence / np.maximum(totals / totals.sum(), 1e-300)
            metadata = replace(metadata, weights=ratios[metadata.labels] * metadata.weights_or_ones())
        return LabelledRows(table, metadata)

    def sample_including(self, rows: Integers) -> tuple[LabelledRows, Integers]:
        others = sample_rows_evenly(self.n_rows, ROWS_FOR_EDGES)
        wanted = np.arange(self.n_rows) if isinstance(others, slice) else np.union1d(rows, others)
        return self.take(wanted), np.searchsorted(wanted, rows)

    def map_numbered_rows(self, function: Callable[[LabelledRows, int], Result]) -> list[Result]:
        return self.table.parts.map(LabelledRows, self.metadata).map(function, self.table.first_rows).gather()

    def count_categories(self, wanted: list[tuple[int, ...]]) -> list[CategoryCounts]:
        if not wanted:
            return []
        counts = self.table.parts.map(lambda part: [CategoryCounts.from_table(part, each) for each in wanted])
        return counts.combine(lambda first, second: list(map(CategoryCounts.merge, first, second)))

    def find_sorted_times(self, ranks: list[int]) -> Array:
        return find_order_statistics(self.metadata.map(lambda part: part.time), ranks)

    def split(
        self, n_folds: int, fraction: float, seed: int
    ) -> Iterator[tuple[Partitions[RowRoles], Integers]]:
        """For each fold, its rows' roles and a sample of its validation rows."""
        if not can_gather(self.n_rows):
            fraction = fraction if n_folds == 1 else 1 / n_folds
            yield hold_out_in_place(self, self.metadata, self.table.first_rows, fraction, seed)
            return
        splits = folds.split_rows(self._take_metadata(slice(None)), self.classes, n_folds, seed, fraction)
        for split in splits:
            scored = sample_rows_evenly(len(split.test), MAX_SCORED_ROWS // len(splits))
            yield self._scatter(folds.assign_roles(split, self.n_rows)), split.test[scored]

    def _take_metadata(self, rows: Integers | slice) -> RowMetadata:
        return concatenate_metadata(self.metadata.map(RowMetadata.take, self.table.locate(rows)).gather())

    def _scatter(self, values: Array) -> Partitions[Array]:
        """Send each row's value to the row's partition."""
        return self.metadata.map(lambda _, part: part, np.split(values, self.table.starts[1:-1]))

    def draw_rows(self, rates: Floats) -> Integers:
        drawn = self.metadata.map(
            lambda part, first: draw_rows(rates, part.labels, first), self.table.first_rows
        )
        return np.concatenate(drawn.gather())

    def with_schema(self, schema: Schema) -> Self:
        parts = self.table.parts.map(partial(schema.reread, earlier=self.schema))
        return replace(self, schema=schema, table=replace(self.table, parts=parts))

    def _group_duplicates(self, search: DuplicateSearch) -> tuple[Self, DuplicateDecision]:
        """The steps of `duplicates.find_copies`, of which only the judging needs rows to travel."""
        assert isinstance(search.table, TableParts)
        first_rows = self.table.first_rows
        hashes = search.table.parts.map(partial(duplicates.hash_table, search.plan.positions)).persist()
        rows = np.concatenate(
            hashes.map(partial(duplicates.draw_judged_rows, self.n_rows), first_rows).gather()
        )
        sample_hashes = np.concatenate(hashes.map(np.take, self.table.locate(rows)).gather())
        labels = self._take_metadata(rows).labels
        fetch = partial(search.table.take, rows)
        decision = duplicates.judge_repeats(search.plan, fetch, labels, sample_hashes, self.n_rows)
        if decision.chance_repeats is None:
            return self, decision
        keys: Partitions[Array] = hashes.map(
            partial(duplicates.make_group_keys, decision.chance_repeats), first_rows
        )
        if can_gather(self.n_rows):  # then the groups get the codes that they would in memory
            keys = self._scatter(duplicates.encode_keys(np.concatenate(keys.gather())))
        metadata = self.metadata.map(lambda part, own: replace(part, groups=own), keys).persist()
        return replace(self, metadata=metadata, given=self.given | {"groups"}), decision

    def _bin_rows(self, encoder: FoldEncoder, features: FeatureInfo, pool: ThreadPool) -> BinnedDataset:
        binned_rows = self.table.parts.map(
            lambda table, first: encoder.binner.bin_numbers(table, ThreadPool(1), first),
            self.table.first_rows,
        ).persist()
        missing = binned_rows.map(lambda part: part.missing).combine(np.logical_or)
        return _BinnedPartitions(self, encoder, features, pool, missing, binned_rows)


@dataclass(frozen=True)
class _BinnedPartitions(BinnedDataset):
    dataset: PartitionedDataset
    binned_rows: Partitions[BinnedRows]

    def make_folds(self, n_folds: int, fraction: float, base_score: Floats, seed: int) -> list[BinnedFold]:
        return [
            self._make_fold(self._get_rows(roles), validation_rows, base_score, seed + k)
            for k, (roles, validation_rows) in enumerate(self.dataset.split(n_folds, fraction, seed))
        ]

    def make_full_fold(self, base_score: Floats, seed: int) -> BinnedFold:
        return self._make_fold(self._get_all_rows(), np.arange(0), base_score, seed)

    def _make_fold(
        self, rows: Partitions[FoldRows], validation_rows: Integers, base_score: Floats, seed: int
    ) -> BinnedFold:
        build = partial(_make_partition_data, self.encoder, base_score, seed, self._sum_targets(rows, seed))
        data = PartitionedFoldData(rows, self.dataset.table.starts, build, n_outputs=len(base_score))

        def take(wanted: Integers) -> FoldData:
            parts = rows.map(partial(_take_partition_data, build), self.dataset.table.locate(wanted))
            return folds.concatenate_fold_data(parts.gather())

        return BinnedFold(
            validation_rows, lambda features, params, _: PartitionedBooster(data, features, params), take
        )

    def _get_rows(self, roles: Partitions[RowRoles]) -> Partitions[FoldRows]:
        return self.binned_rows.map(FoldRows, self.dataset.metadata, roles, self.dataset.table.first_rows)

    def _get_all_rows(self) -> Partitions[FoldRows]:
        roles = self.dataset.metadata.map(lambda part: np.full(part.n_rows, folds.TRAINING, np.int8))
        return self._get_rows(roles)

    def _sum_targets(self, rows: Partitions[FoldRows], seed: int | None) -> list[Floats]:
        encoder = self.encoder  # the function below is sent to the partitions, and must not take `self` along
        if not encoder.binner.encoders:
            return []
        sums = rows.map(lambda part: list(encoder.sum_targets(part, seed)))
        return sums.combine(lambda first, second: list(map(np.add, first, second)))

    def _sum_all_targets(self) -> list[Floats]:
        return self._sum_targets(self._get_all_rows(), seed=None)


def _make_partition_data(
    encoder: FoldEncoder, base_score: Floats, seed: int, sums: Sequence[Floats], rows: FoldRows
) -> tuple[int, FoldData]:
    codes = np.require(rows.binned.codes, requirements="W")  # an array that has travelled may be read-only
    rows = rows._replace(binned=rows.binned._replace(codes=codes))
    return rows.first_row, encoder.make_fold_data(rows, base_score, seed, ThreadPool(1), sums)


def _take_partition_data(build: BuildFoldData, rows: FoldRows, wanted: Integers) -> FoldData:
    _, data = build(rows)
    return folds.take_fold_data(data, wanted)
