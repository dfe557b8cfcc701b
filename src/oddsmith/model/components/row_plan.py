"""The steps that score a lone row, as the components list them."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from oddsmith.core.arrays import Floats, UInt8s
from oddsmith.data.row import Row, Step
from oddsmith.data.schema import Schema
from oddsmith.engine.bins.binning import Binning
from oddsmith.engine.bins.one_row import RowBinner
from oddsmith.engine.jit.memory import aligned
from oddsmith.engine.trees.one_row import N_BYTE_VALUES


class RowPlan(Row):
    """A row, whose `steps` will score it. It serves one thread at a time."""

    def __init__(self, schema: Schema) -> None:
        super().__init__(schema)
        self.codes: dict[int, tuple[Binning, UInt8s]] = {}  # by the id of the binning

    def has_binned(self, binning: Binning) -> bool:
        return id(binning) in self.codes

    def bin(self, binning: Binning) -> UInt8s:
        """Add the steps that bin the row, unless a component already has. Give the array of their codes."""
        if not self.has_binned(binning):
            codes = aligned(max(len(binning.sources), N_BYTE_VALUES), np.uint8)
            self.steps += RowBinner(binning, self.schema).make_steps(self, codes)
            self.codes[id(binning)] = binning, codes
        return self.codes[id(binning)][1]

    def take_steps(self) -> list[Step]:
        """Remove the steps so far, and give them."""
        steps = self.steps
        self.steps = []
        return steps

    def add_up(self, parts: Sequence[Floats]) -> Floats:
        """Add the steps that sum some arrays in order, and give the array of the sum."""
        total, *others = parts
        for other in others:
            out = np.zeros_like(total)  # NumPy is slow to add one number in place
            self.steps.append(partial(_add, total, other, out))
            total = out
        return total


def _add(first: Floats, second: Floats, out: Floats) -> None:
    np.add(first, second, out)
