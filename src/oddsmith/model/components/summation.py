"""Adding up a model's components, a batch of rows at a time and on several threads."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, reduce
from operator import add, or_

import numpy as np

from oddsmith.core.arrays import Floats, Integers
from oddsmith.data.schema import Schema
from oddsmith.data.table import Table
from oddsmith.engine.bins.codes import BLOCK_ROWS
from oddsmith.engine.bins.numbers import NO_LIMITS
from oddsmith.engine.jit.memory import round_up
from oddsmith.engine.jit.threads import ThreadPool, thread_count
from oddsmith.engine.trees.shap import LANES
from oddsmith.errors import warn
from oddsmith.model.components.base import Component, ScoringBatch, Stage, UnseenRows, join_unseen
from oddsmith.model.missing_codes import FoundCodes, MissingCodes

# Work is counted in the steps of `Component.steps_per_row`. A batch takes 30 to 50 ms at most, so that
# Ctrl-C is noticed.
_MAX_STEPS_PER_BATCH = 4_000_000_000
_MIN_STEPS_PER_THREAD = 50_000_000
_MAX_SHAP_STEPS_PER_BATCH = 20_000_000
_MIN_SHAP_STEPS_PER_THREAD = 1_000_000
_STEPS_PER_FEATURE = 256  # binning a value
_BYTES_PER_BATCH = 2 << 20  # so that a batch stays in the processor's cache
_BYTES_PER_SCORE = 16  # the score and its probability
_NO_EFFECT = "count neither for nor against a row"
_LIKE_RARE = "are scored like the rarest categories in training"


class ComponentSum:
    """The sum of some components. They all see the same batches, so that they can share the binning."""

    def __init__(self, components: Sequence[Component], missing_codes: MissingCodes | None = None) -> None:
        self._components = components
        self._missing_codes = missing_codes
        self.base_score: Floats = reduce(add, (each.base_score for each in components))
        self.used_columns: Integers = reduce(np.union1d, (each.used_columns for each in components))
        self._n_features = max(each.n_features for each in components)
        self._steps_per_row = sum(each.steps_per_row for each in components)

    @property
    def shap_base(self) -> Floats:
        return reduce(add, (each.shap_base for each in self._components))

    def split_rows(self, n_rows: int, n_threads: int = 1) -> list[slice]:
        """List batches of about equal size, in whole blocks of rows, with as many for each thread."""
        by_memory = _BYTES_PER_BATCH // (self._n_features + _BYTES_PER_SCORE * len(self.base_score))
        by_time = _MAX_STEPS_PER_BATCH // (1 + self._steps_per_row)
        max_rows = min(max(by_memory, 4 * BLOCK_ROWS), max(by_time, BLOCK_ROWS))
        n_batches = round_up(math.ceil(n_rows / max_rows), n_threads)
        return slice_rows(n_rows, round_up(math.ceil(n_rows / n_batches), BLOCK_ROWS)) if n_rows else []

    def score(
        self, table: Table, schema: Schema, n_jobs: int | None, receive: Callable[[slice, Floats], None]
    ) -> Counter[str]:
        """Hand each batch's rows and (n_outputs, n_rows) scores to `receive`, and count unseen values.

        Codes for missing are scored as missing, with a warning. The other methods take a table without any.
        """
        missing_codes = self._missing_codes
        if missing_codes and table.sparse:
            table = missing_codes.read(table)
        if table.sparse and len(self._components) > 1:
            return self._score_separately(table, schema, n_jobs, receive)
        found_codes: FoundCodes = set()
        # A missing value is reported even in a column that no component reads, so those need the whole table.
        if table.sparse and self._on_used_columns and not np.isnan(table.matrix.data).any():
            narrow = Table(table.n_rows, table.matrix[:, self.used_columns])
            return self._on_used_columns.score(narrow, schema, n_jobs, receive)

        def score_batch(rows: slice) -> Counter[str]:
            batch = ScoringBatch(
                table.take(rows), self.used_columns, missing_codes.limits if missing_codes else NO_LIMITS
            )
            scores = self._score_batch(batch)
            # Codes are rare, so they are searched for only after binning has met a far value.
            if missing_codes and batch.may_hold_codes and (found := missing_codes.find(batch.table)):
                found_codes.update(found)
                batch = ScoringBatch(missing_codes.blank(batch.table, found), self.used_columns)
                scores = self._score_batch(batch)
            receive(rows, scores)
            unseen = self.find_unseen(batch, schema)
            return Counter(
                {schema.columns[k].name: int(np.count_nonzero(each)) for k, each in unseen.items()}
            )

        n_steps = table.n_rows * (self._steps_per_row + _STEPS_PER_FEATURE * self._n_features)
        n_threads = 1
        if n_steps > 2 * _MIN_STEPS_PER_THREAD:
            n_threads = min(thread_count(n_jobs), n_steps // _MIN_STEPS_PER_THREAD)
        with ThreadPool(n_threads) as pool:
            counts = pool.map(score_batch, self.split_rows(table.n_rows, n_threads))
        if missing_codes and found_codes:
            missing_codes.warn_of(found_codes)
        return reduce(add, counts) if counts else Counter()

    def find_unseen(self, batch: ScoringBatch, schema: Schema) -> UnseenRows:
        return join_unseen(each.find_unseen(batch, schema) for each in self._components)

    def gather_scores(self, table: Table, schema: Schema) -> Floats:
        """All (n_outputs, n_rows) scores at once, on one thread."""
        scores = np.empty((len(self.base_score), table.n_rows))

        def receive(rows: slice, of_batch: Floats) -> None:
            scores[:, rows] = of_batch

        self.score(table, schema, 1, receive)
        return scores

    def warn_of_unseen(self, counts: Counter[str], schema: Schema) -> None:
        """Warn of the values that training never met, given their count in each column."""
        places_by_outcome: dict[str, list[str]] = {}
        for name, count in counts.items():
            position = schema.names.index(name)
            is_learnt = any(each.has_learnt_unseen(position) for each in self._components)
            outcome = _LIKE_RARE if is_learnt else _NO_EFFECT
            place = f"{name!r} ({count:,} {'row' if count == 1 else 'rows'})"
            places_by_outcome.setdefault(outcome, []).append(place)
        for outcome, places in places_by_outcome.items():
            has_codes = any(column.special_values for column in schema.columns if column.name in counts)
            new = "new categories or special values" if has_codes else "new categories"
            warn(
                f"{new}, or missing values where training had none, in column {', '.join(places)}; "
                f"they {outcome}"
            )

    def score_in_stages(self, table: Table, max_stages: int | None = None) -> Iterator[Stage]:
        """Yield the stages of each component in turn. They add up to the scores less `base_score`."""
        batch = ScoringBatch(table, self.used_columns)
        for component in self._components:
            yield from component.score_in_stages(batch, max_stages)

    def compute_shap_values(self, table: Table, n_jobs: int | None) -> Floats:
        """As `explain_batch`, for any number of rows."""
        values = np.zeros((2, table.n_rows, len(self.used_columns), len(self.base_score)))

        def explain_rows(rows: slice) -> None:
            self._add_shap_values(values[:, rows], ScoringBatch(table.take(rows), self.used_columns))

        useful_threads = table.n_rows * self._steps_per_row // _MIN_SHAP_STEPS_PER_THREAD
        n_threads = max(1, min(thread_count(n_jobs), useful_threads))
        by_time = _MAX_SHAP_STEPS_PER_BATCH // (1 + self._steps_per_row)
        size = round_up(1 + min(2 * BLOCK_ROWS, by_time, table.n_rows // n_threads), LANES)
        with ThreadPool(n_threads) as pool:
            pool.map(explain_rows, slice_rows(table.n_rows, size))
        return values

    def explain_batch(self, batch: ScoringBatch) -> Floats:
        """Compute (2, n_rows, used columns, n_outputs) SHAP values: the exact part, then the estimated."""
        values = np.zeros((2, batch.table.n_rows, len(self.used_columns), len(self.base_score)))
        self._add_shap_values(values, batch)
        return values

    def _add_shap_values(self, values: Floats, batch: ScoringBatch) -> None:
        """The SHAP values of a sum are the sum of its components' values."""
        for component in self._components:
            places = self.used_columns.searchsorted(component.used_columns)
            values[0 if component.has_exact_shap_values else 1][:, places] += component.compute_shap_values(
                batch
            )

    def _score_separately(
        self, table: Table, schema: Schema, n_jobs: int | None, receive: Callable[[slice, Floats], None]
    ) -> Counter[str]:
        """On a sparse table, trees make their few columns dense, while linear terms read all as they are."""
        scores = np.zeros((len(self.base_score), table.n_rows))

        def add_scores(rows: slice, part: Floats) -> None:
            scores[:, rows] += part

        counts = [each.score(table, schema, n_jobs, add_scores) for each in self._separate_sums]
        for rows in self.split_rows(table.n_rows):
            receive(rows, scores[:, rows])
        return reduce(or_, counts)

    @cached_property
    def _separate_sums(self) -> list["ComponentSum"]:
        return [ComponentSum([each]) for each in self._components]

    def _score_batch(self, batch: ScoringBatch) -> Floats:
        return reduce(add, [each.score(batch) for each in self._components])

    @cached_property
    def _on_used_columns(self) -> "ComponentSum | None":
        """The sum of one component, for a table of its used columns alone, if that leaves some out."""
        if not 0 < len(self.used_columns) < self._n_features:
            return None
        (component,) = self._components
        copy = component.select_columns(self.used_columns)
        return ComponentSum([copy]) if copy else None


def slice_rows(n_rows: int, size: int) -> list[slice]:
    """Cut rows into runs of `size`. The last slice may reach past the end."""
    return [slice(start, start + size) for start in range(0, n_rows, size)]
