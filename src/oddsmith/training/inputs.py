"""From the arguments of `fit` to a `Dataset`. This is the one place that asks where the rows lie."""

from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from oddsmith.core.inputs import check_same_index
from oddsmith.core.progress import Progress, report
from oddsmith.core.rows import RowMetadata
from oddsmith.data.duplicates import check_duplicates
from oddsmith.data.frame import TableLike
from oddsmith.engine.jit.threads import thread_count
from oddsmith.errors import InputError, warn
from oddsmith.model.model import Model
from oddsmith.training.blas import on_one_blas_thread
from oddsmith.training.dataset import Dataset
from oddsmith.training.guards import check_weights_are_relative, screen_dataset
from oddsmith.training.heavy_weights import choose_trimming
from oddsmith.training.in_memory import InMemoryDataset
from oddsmith.training.intake import DEFAULT_INTAKE, IntakeOptions
from oddsmith.training.metadata import Vectors, check_target_given
from oddsmith.training.partitioned.dataset import PartitionedDataset
from oddsmith.training.partitioned.partitions import PartitionedTable, Partitions
from oddsmith.training.validation import check_same_units, warn_of_training_rows

Validation = tuple[Any, ...]  # (X, y), and then any of sample_weight, offset and counts, in that order
DatasetType = TypeVar("DatasetType", InMemoryDataset, PartitionedDataset)


@on_one_blas_thread
def make_dataset(
    X: TableLike,
    y: ArrayLike,
    sample_weight: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    time: ArrayLike | None = None,
    offset: ArrayLike | None = None,
    validation: Validation | None = None,
    warm_start: Model | None = None,
    n_jobs: int | None = None,
    *,
    counts: ArrayLike | None = None,
    options: IntakeOptions = DEFAULT_INTAKE,
) -> Dataset:
    """Check the arguments of `fit`. With `warm_start`, the rows get that model's columns and classes."""
    check_duplicates(options.duplicates)
    vectors = collect_vectors(y, sample_weight=sample_weight, groups=groups, time=time, counts=counts)
    if not is_partitioned(X):
        dataset = InMemoryDataset.from_table(X, vectors, offset, options, warm_start)
        dataset = check_dataset(dataset, options, is_warm_start=warm_start is not None)
        if validation is None:
            return dataset
        held_out = _read_validation(validation, dataset)
        check_same_units(dataset.schema, dataset.table, held_out.table)
        warn_of_training_rows(dataset, held_out)
        return dataset.with_validation(_trim_weights(held_out, options))
    for name, value in {"offset": offset, "validation": validation, "warm_start": warm_start}.items():
        if value is not None:
            raise InputError(f"{name} needs a table in memory; leave it out, or load the rows")
    parts = split_partitions(X, vectors, n_jobs)
    return check_dataset(PartitionedDataset.from_partitions(*parts, frozenset(vectors), options), options)


def is_partitioned(X: TableLike) -> bool:
    return isinstance(X, PartitionedTable) or is_dask_collection(X)


def split_partitions(
    X: TableLike, vectors: Vectors, n_jobs: int | None
) -> tuple[Partitions[TableLike], Partitions[Vectors]]:
    """The partitions of a table that has them, and each one's part of the `vectors`."""
    if isinstance(X, PartitionedTable):
        return X.partitions(vectors, thread_count(n_jobs))
    from oddsmith.training.partitioned.collections import split_collection  # it imports Dask

    return split_collection(X, vectors)


def check_dataset(dataset: DatasetType, options: IntakeOptions, is_warm_start: bool = False) -> DatasetType:
    """Screen the columns, and check and trim the weights."""
    report(Progress("screening", 0.0))
    dataset = screen_dataset(dataset, options, is_warm_start)
    check_weights_are_relative(dataset)
    return _trim_weights(dataset, options)


def _trim_weights(dataset: DatasetType, options: IntakeOptions) -> DatasetType:
    if not options.trims_weights or dataset.mean_weight is None:
        return dataset
    metadata = dataset.metadata
    if isinstance(metadata, RowMetadata):
        trimming = choose_trimming(dataset.n_classes, lambda function: function(metadata))
    else:
        trimming = choose_trimming(dataset.n_classes, lambda function: metadata.map(function).combine(np.add))
    if trimming is None:
        return dataset
    trimmed: Any  # of the same kind as the dataset's own
    if isinstance(metadata, RowMetadata):
        trimmed = trimming.apply(metadata)
    else:
        trimmed = metadata.map(trimming.apply).persist()
    warn(trimming.note)
    notes = (*dataset.notes, trimming.note)
    return replace(dataset, metadata=trimmed, class_totals=trimming.class_totals, notes=notes)


def is_dask_collection(X: object) -> bool:
    return hasattr(type(X), "__dask_graph__") and hasattr(type(X), "npartitions")


def collect_vectors(y: ArrayLike | None, **others: ArrayLike | None) -> Vectors:
    check_target_given(y)
    return {"y": y} | {name: values for name, values in others.items() if values is not None}


def _read_validation(validation: Validation, training: Dataset) -> InMemoryDataset:
    if not isinstance(validation, tuple) or not 2 <= len(validation) <= 5:
        raise InputError("validation must be a tuple: (X, y), and then any of weights, offset and counts")
    X, y, weights, offset, counts = (*validation, None, None, None)[:5]
    try:
        check_same_index(X=X, y=y, sample_weight=weights, offset=offset, counts=counts)
        vectors = collect_vectors(y, sample_weight=weights, counts=counts)
        return InMemoryDataset.from_table(X, vectors, offset, DEFAULT_INTAKE, like=training)
    except InputError as error:
        raise InputError(f"in validation, {error}") from None
