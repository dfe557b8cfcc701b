"""The component that holds the neural member: a sum of small networks that read the same inputs."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from oddsmith.core.arrays import Array, Float32s, Floats, UInt8s
from oddsmith.core.storage import require, stored
from oddsmith.data.schema import Schema
from oddsmith.engine.jit.memory import aligned
from oddsmith.engine.jit.random import hash_keys
from oddsmith.engine.neural.fixed_point import (
    MAX_UNIT,
    UNIT_STEP,
    WEIGHT_STEP,
    IntegerNetworks,
    round_to_steps,
)
from oddsmith.engine.neural.layers import GATE_SLOPE, Shape, widen
from oddsmith.engine.neural.matrices import COLUMN_MULTIPLE
from oddsmith.engine.neural.one_row import bind_networks
from oddsmith.engine.neural.shap import Orders, estimate_values
from oddsmith.model.components.base import ScoringBatch, Stage
from oddsmith.model.components.description import NetworksDescription
from oddsmith.model.components.row_plan import RowPlan
from oddsmith.model.components.terms import TermsComponent

_STEPS_PER_WEIGHT = 1
_MAX_ORDERS = 32  # of the columns, for SHAP values. Each is also taken in reverse
_MAX_COLUMNS_IN_ALL_ORDERS = 256


@stored("networks")
@dataclass(frozen=True)
class Networks(TermsComponent):
    """A base score plus `factor` times the sum of the networks' scores. The terms are their inputs."""

    has_exact_shap_values = False
    depth: int  # the hidden layers
    weights: Array  # float16 (n_networks, rows, width), laid out as `engine.neural.layers` says
    factor: float

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.weights.dtype == np.float16 and self.weights.ndim == 3, "float16 networks")
        require(self.weights.size and np.isfinite(self.weights).all(), "finite weights")
        for values, step in (self.weights, WEIGHT_STEP), (self.tables, UNIT_STEP):
            require(np.array_equal(round_to_steps(values, step), values), "networks in fixed point")
        require(type(self.depth) is int and self.depth >= 1, "at least one hidden layer")
        require(self._shape.width % COLUMN_MULTIPLE == 0, f"units in multiples of {COLUMN_MULTIPLE}")
        require(self.weights.shape[1] == self._shape.n_rows, "weights for each layer")
        require(isinstance(self.factor, float) and np.isfinite(self.factor), "a finite factor")

    @property
    def steps_per_row(self) -> int:
        return _STEPS_PER_WEIGHT * self.weights.size

    def summarise(self) -> str:
        return f"{len(self.weights)} neural network{'s' * (len(self.weights) > 1)}"

    def score_codes(self, codes: UInt8s, n_rows: int, has_unseen: bool) -> Floats:
        scores = self._as_integers.score(self.features, codes, n_rows)[: len(self.base_score)]
        return self.base_score[:, None] + self.factor * scores

    def plan_row(self, row: RowPlan) -> Floats:
        scores = np.zeros((len(self.base_score), 1))
        arrays = self._single_weights, self.features, self.tables, row.bin(self.binning)
        row.steps.append(bind_networks(scores, self.base_score, self.factor, self._shape, *arrays))
        return scores

    def score_in_stages(self, batch: ScoringBatch, max_stages: int | None) -> Iterator[Stage]:
        yield Stage("neural networks", self.score(batch) - self.base_score[:, None])

    def compute_shap_values(self, batch: ScoringBatch) -> Floats:
        """Estimate them from a few orders of the columns, each also reversed (Mitchell et al., 2022).

        The columns become known one by one, and each gets the change in the score. So the values add up
        exactly, and would be exact if no more than two columns acted together.
        """
        codes, n_rows, _ = self.bin_rows(batch)
        networks = self._shape, self._wide_weights
        return self.factor * estimate_values(
            *networks, self._orders, self.features, self.tables, codes, n_rows
        )

    def describe(self, schema: Schema) -> NetworksDescription:
        shape = self._shape
        hidden = self.weights[:, shape.first_hidden_row : shape.first_output_row]
        return NetworksDescription(
            self.base_score,
            self._describe_features(),
            self._describe_terms(),
            first_weights=self.weights[:, : shape.n_inputs],
            biases=self.weights[:, shape.n_inputs],
            hidden_weights=hidden.reshape(len(hidden), self.depth - 1, shape.width, shape.width),
            output_weights=self.weights[:, shape.first_output_row :][:, : shape.n_outputs].transpose(0, 2, 1),
            gate_slope=GATE_SLOPE,
            unit_step=UNIT_STEP,
            max_unit=MAX_UNIT,
            factor=self.factor,
        )

    @cached_property
    def _shape(self) -> Shape:
        return Shape(len(self.features), self.weights.shape[2], self.depth, len(self.base_score))

    @cached_property
    def _as_integers(self) -> IntegerNetworks:
        return IntegerNetworks.from_floats(self._shape, self.weights, self.tables)

    @cached_property
    def _wide_weights(self) -> Floats:
        return widen(self.weights)

    @cached_property
    def _single_weights(self) -> Float32s:
        """A lone row spends its time on fetching the weights, so it takes them in fewer bytes."""
        weights = aligned(self.weights.shape, np.float32)
        weights[:] = self.weights
        return weights

    @cached_property
    def _orders(self) -> Orders:
        """A term becomes known with the last of its columns."""
        n_columns = len(self.used_columns)
        sources = [self.binning.sources[feature] for feature in self.features.tolist()]
        places = np.searchsorted(self.used_columns, np.concatenate(sources))
        starts = np.cumsum([0, *map(len, sources[:-1])])
        n_orders = np.clip(_MAX_COLUMNS_IN_ALL_ORDERS // n_columns, 1, _MAX_ORDERS)
        forward = np.argsort([hash_keys(number, np.arange(n_columns)) for number in range(n_orders)])
        turns = np.vstack([forward, n_columns - 1 - forward])
        return Orders(turns, np.maximum.reduceat(turns[:, places], starts, axis=1))
