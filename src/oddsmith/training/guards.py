"""What is checked of a dataset before any fit: its columns and its weights."""

from dataclasses import replace

import numpy as np

from oddsmith.core.arrays import Bools, Floats
from oddsmith.core.counts import WEIGHTS_ARE_COUNTS, are_plainly_counts, could_be_counts
from oddsmith.data.duplicates import choose_compared_columns, hash_rows, hash_table, plan_search
from oddsmith.data.equal_rows import MAX_JUDGED_ROWS
from oddsmith.data.ranks import RankedSample, choose_sampling_rates
from oddsmith.data.screening import find_other_values, screen
from oddsmith.data.text_holders import Holders, find_holders, forget_private_texts
from oddsmith.errors import InputError
from oddsmith.training.dataset import Dataset, DatasetType, DuplicateSearch, LabelledRows
from oddsmith.training.intake import IntakeOptions

_WEIGHT_DECIMALS = 6  # normalising a weight and undoing that changes it by less


def screen_dataset(dataset: DatasetType, options: IntakeOptions, is_warm_start: bool) -> DatasetType:
    """Drop ids and constants, record and warn of the rest, and prepare the search for copies."""

    def find_varying(positions: list[int], values: Floats) -> Bools:
        return np.any(dataset.map_rows(lambda rows: find_other_values(positions, values, rows.table)), axis=0)

    schema = dataset.schema
    rows = dataset.take(dataset.draw_rows(choose_sampling_rates(dataset.class_counts, len(schema.columns))))
    sample = RankedSample.from_rows(schema, rows.table, rows.metadata.labels, dataset.n_rows)
    requested = options.columns.resolve(schema.names)
    findings = screen(sample, find_varying, requested, dataset.given)
    plan = plan_search(schema, findings, options.duplicates)
    dataset = replace(dataset, search=DuplicateSearch(plan, dataset.table))
    if is_warm_start:  # the first fit has settled the columns
        return dataset
    findings.warn(schema, has_groups="groups" in dataset.given)
    # Only a named column can be left out of later tables, so only there does dropping a constant help.
    drops_constants = schema.named and not options.expects_more_rows
    return dataset.with_schema(findings.apply(schema, drops_constants))


def protect_texts(dataset: DatasetType) -> DatasetType:
    """Store no text that only a few groups hold. Call this once the copies of a row are a group too."""
    positions = dataset.schema.text_positions

    def find(rows: LabelledRows) -> list[Holders]:
        assert rows.metadata.groups is not None
        return find_holders(positions, rows.table, rows.metadata.groups)

    if not any(dataset.schema.columns[position].categories for position in positions):
        return dataset
    if dataset.take(slice(1)).metadata.groups is None:
        return dataset
    return dataset.with_schema(forget_private_texts(dataset.schema, dataset.map_rows(find)))


def check_weights_are_relative(dataset: Dataset) -> None:
    """Refuse weights that are plainly the counts of a cross-table."""
    if dataset.mean_weight is None or "counts" in dataset.given or dataset.n_rows > MAX_JUDGED_ROWS:
        return
    table, metadata = dataset.sample()
    weights = np.round(metadata.weights_or_ones() * dataset.mean_weight, _WEIGHT_DECIMALS)
    if not could_be_counts(weights):
        return
    keys = hash_table(choose_compared_columns(dataset.schema, []), table)
    others = [values for values in (metadata.groups, metadata.time) if values is not None]
    if are_plainly_counts(weights, metadata.labels, keys ^ hash_rows(others, table.n_rows)):
        raise InputError(WEIGHTS_ARE_COUNTS)
