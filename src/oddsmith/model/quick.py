"""The quick path, for services that answer one request at a time.

The general path makes hundreds of calls to NumPy, however few the rows. Here a row goes through a few calls
that were bound to their arrays beforehand, and gets the very same score. The quick path never warns or
raises. It gives up at anything that might need either, and leaves the rows to the general path.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property, partial

import numba
import numpy as np

from oddsmith.core.arrays import Floats, Integers
from oddsmith.data.few_rows import MAX_ROWS, FewRowsReader
from oddsmith.data.frame import FLOAT_DTYPES, TableLike
from oddsmith.data.row import Step
from oddsmith.data.schema import Schema
from oddsmith.data.table import Table
from oddsmith.engine.jit.compiler import Kernel
from oddsmith.model.components.base import Component, ScoringBatch
from oddsmith.model.components.binned import set_row_codes
from oddsmith.model.components.row_plan import RowPlan
from oddsmith.model.link import bind_probabilities
from oddsmith.model.missing_codes import MissingCodes
from oddsmith.model.units import UnitScreen, bind_screen


class QuickPath:
    """Scores a few rows. Each method gives None if it gives up. Any number of threads may use it at once."""

    def __init__(
        self, schema: Schema, components: Sequence[Component], units: UnitScreen, codes: MissingCodes
    ) -> None:
        self._schema = schema
        self._arguments = schema, components, units, codes
        self._row_shape = (1, len(schema.columns)) if schema.is_all_numbers else None
        self._idle: list[_Scorer] = []  # `pop` and `append` are atomic, so no fork can leave a lock held

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        """A copy starts afresh, since copied steps would no longer share their arrays."""
        return QuickPath, self._arguments

    def read(self, X: TableLike) -> Table | None:
        """Read a few rows with names, as the schema would."""
        return self._reader.read_table(X) if self._schema.named else None

    def score_row(self, X: TableLike, as_probabilities: bool) -> Floats | None:
        """For a dict or a one-row array, give (n_outputs, 1) scores or (1, n_classes) probabilities."""
        if type(X) is np.ndarray:
            if X.shape != self._row_shape or X.dtype not in FLOAT_DTYPES:
                return None
            scorer = self._take_scorer()
            scorer.matrix[...] = X
        elif self._schema.named and (cells := self._reader.read_row(X)):
            scorer = self._take_scorer()
            scorer.memory[:], scorer.row.texts = cells
        else:
            return None
        result = scorer.run(as_probabilities)
        self._idle.append(scorer)
        return result

    def score_table(self, table: Table) -> Floats | None:
        """Give (n_outputs, n_rows) scores."""
        if not 0 < table.n_rows <= MAX_ROWS or table.sparse:
            return None
        scorer = self._take_scorer()
        by_row = []
        for _ in scorer.load_rows(table):
            if (scores := scorer.run(False)) is None:
                break
            by_row.append(scores)
        self._idle.append(scorer)
        return np.concatenate(by_row, axis=1) if len(by_row) == table.n_rows else None

    def bin_row(self, table: Table, used_columns: Integers) -> ScoringBatch | None:
        """Make a batch of a lone row that already has its bin codes. It holds no code for missing."""
        if table.n_rows != 1 or table.sparse:
            return None
        scorer = self._take_scorer()
        next(scorer.load_rows(table))
        batch = None
        if scorer.run(False) is not None:
            batch = ScoringBatch(table, used_columns)
            for binning, codes in scorer.row.codes.values():
                set_row_codes(batch, binning, codes)
        self._idle.append(scorer)
        return batch

    def compile(self) -> None:
        """Compile the kernels now, even those that an unusual row would not reach."""
        scorer = self._take_scorer()
        scorer.compile()
        self._idle.append(scorer)

    def _take_scorer(self) -> "_Scorer":
        try:
            return self._idle.pop()
        except IndexError:
            return _Scorer(*self._arguments)

    @cached_property
    def _reader(self) -> FewRowsReader:
        return FewRowsReader(self._schema)


class _Scorer:
    """A row and the steps that score it, for one thread at a time."""

    def __init__(
        self, schema: Schema, components: Sequence[Component], units: UnitScreen, codes: MissingCodes
    ) -> None:
        self.row = RowPlan(schema)
        self.matrix = self.row.values[None]
        self.memory = self.row.values.data.cast("B")
        code_limits = np.full((len(schema.columns), 2), np.nan)
        code_limits[schema.numeric_positions] = codes.limits
        self.row.steps.append(bind_screen(self.row.ordinary, units.limits_by_column, code_limits))
        self._scores = self.row.add_up([each.plan_row(self.row) for each in components])
        self._probabilities = np.zeros((1, max(2, len(self._scores))))
        self._steps = self.row.take_steps()
        self._all_steps = [*self._steps, bind_probabilities(self._probabilities, self._scores)]
        self._has_answered = False

    def load_rows(self, table: Table) -> Iterator[None]:
        """Yield after putting each row of a dense table in place."""
        matrix = table.matrix
        text_positions = self.row.schema.text_positions
        if matrix is None:
            columns = list(table.arrays)
            for position in text_positions:
                columns[position] = table.column(position)
            matrix = np.array(columns, np.float64).T
        for row, values in enumerate(matrix):
            self.row.values[:] = values
            self.row.texts = {k: table.texts(k)[row] for k in text_positions}
            yield

    def run(self, as_probabilities: bool) -> Floats | None:
        for step in self._all_steps if as_probabilities else self._steps:
            if step():
                return None
        if not self._has_answered:  # any sooner, a row that is given up would compile kernels for nothing
            self.compile()
        return (self._probabilities if as_probabilities else self._scores).copy()

    def compile(self) -> None:
        self._all_steps = list(map(_skip_dispatch, self._all_steps))
        self._steps = self._all_steps[:-1]
        self._has_answered = True


def _skip_dispatch(step: Step) -> Step:
    """Bind a kernel's machine code itself. Numba would look at the arguments' types on every call."""
    if isinstance(step, partial) and isinstance(step.func, Kernel):
        return partial(step.func.compile(tuple(map(numba.typeof, step.args))), *step.args)
    return step
