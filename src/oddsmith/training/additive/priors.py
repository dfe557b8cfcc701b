"""How much each coefficient is shrunk. Each lane learns that from its own training rows (empirical Bayes).

The functions of one kind in one term are a family, and share a prior variance. So a column without signal is
shrunk to nothing, and a straight effect stays straight. Variances start small and grow a little each round.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import expit

from oddsmith.core.arrays import Array, Float32s, Int64s
from oddsmith.engine.boosting.losses import LANES
from oddsmith.training.additive.bases import CURVE, JUMP, LEVEL, PAIR, TREND, TermBasis

_FIRST_VARIANCES = {TREND: 0.004, CURVE: 0.02, JUMP: 0.01, LEVEL: 0.03, PAIR: 0.004}
_VARIANCE_LIMITS = 1e-8, 25.0
_MAX_GROWTH = 2.0  # of a family's variance in one round
_POOLING = 1.0  # the degrees of freedom with which a family is drawn toward the others of its kind
_TAIL = 20.0  # those with which a coefficient's own variance is drawn toward its family's
_JUMP_VARIANCE = 2.0  # of a jump that is real
_MAX_JUMP_GROWTH = 4.0
_USUAL_JUMPS = 0.1  # for each column
_USUAL_JUMPS_STRENGTH = 25  # in columns


@dataclass(frozen=True)
class Priors:
    """Those of all terms' functions, one term after another. The last axis of the variances is the lane."""

    kinds: Int64s
    scales: Float32s  # (n_functions, 1, 1)
    family_starts: Int64s
    family_variances: Float32s  # (n_families, LANES)
    variances: Float32s  # (n_functions, n_outputs, LANES)
    jumps_per_column: Float32s  # (LANES,)

    @classmethod
    def start(cls, bases: Sequence[TermBasis], n_outputs: int, earlier: "Priors | None") -> Self:
        """`earlier` has the priors of the first terms."""
        kinds = np.concatenate([basis.kinds for basis in bases])
        scales = np.concatenate([basis.scales for basis in bases], dtype=np.float32)[:, None, None]
        terms = np.repeat(np.arange(len(bases)), [len(basis) for basis in bases])
        starts = np.flatnonzero(np.diff([kinds, terms], prepend=-1).any(axis=0))
        first = np.array([_FIRST_VARIANCES[kind] for kind in sorted(_FIRST_VARIANCES)], np.float32)[kinds]
        family_variances = np.tile(first[starts, None], LANES)
        variances = np.tile(first[:, None, None] * scales, (n_outputs, LANES))
        jumps_per_column = np.full(LANES, _USUAL_JUMPS, np.float32)
        if earlier:
            family_variances[: len(earlier.family_starts)] = earlier.family_variances
            variances[: len(earlier.kinds)] = earlier.variances
            jumps_per_column = earlier.jumps_per_column
        return cls(kinds, scales, starts, family_variances, variances, jumps_per_column)

    def learn(self, coefficients: Float32s, information: Float32s) -> Self:
        """The priors after a round. `information` is the loss's second derivative by each coefficient."""
        if not len(coefficients):
            return self
        shrinkage: Array = 1 / (1 + information * self.variances)
        family_variances = self._learn_families(coefficients, shrinkage)
        sizes = np.diff(self.family_starts, append=len(self.kinds))
        expected = np.repeat(family_variances, sizes, axis=0)[:, None] * self.scales
        # The prior is Student's t, so one category or one bend may stand far out from its family.
        variances: Array = (_TAIL * expected + coefficients**2 + self.variances * shrinkage) / (_TAIL + 1)

        jumps = np.flatnonzero(self.kinds == JUMP)
        chances = self._weigh_jumps(jumps, coefficients[jumps], information[jumps])
        old = self.variances[jumps]
        # Going only halfway keeps neighbouring jumps from taking turns.
        new = np.minimum(np.sqrt(old * _JUMP_VARIANCE * chances), old * _MAX_JUMP_GROWTH)
        variances[jumps] = np.maximum(new, _VARIANCE_LIMITS[0])
        n_columns = self.scales[jumps].sum() * coefficients.shape[1]
        n_jumps = chances.sum(axis=(0, 1)) + _USUAL_JUMPS * _USUAL_JUMPS_STRENGTH
        jumps_per_column = n_jumps / (n_columns + _USUAL_JUMPS_STRENGTH)
        return replace(
            self, family_variances=family_variances, variances=variances, jumps_per_column=jumps_per_column
        )

    def _learn_families(self, coefficients: Float32s, shrinkage: Float32s) -> Float32s:
        """One step of MacKay's rule: a variance is the sum of squares over the degrees of freedom."""
        old = self.family_variances
        squares = np.add.reduceat((coefficients**2 / self.variances).sum(axis=1), self.family_starts)
        used = (1 - shrinkage) * (coefficients != 0)  # a coefficient that is held at 0 uses none
        freedom = np.add.reduceat(used.sum(axis=1), self.family_starts) + 1e-12
        kinds = self.kinds[self.family_starts]
        typical = np.empty_like(old)
        for kind in np.unique(kinds):
            alike = kinds == kind
            weights = freedom[alike] / (freedom[alike] + _POOLING)
            total = weights.sum(axis=0)
            growth = (weights * squares[alike] / freedom[alike]).sum(axis=0) / total
            typical[alike] = growth * (weights * old[alike]).sum(axis=0) / total
        new = (squares * old + _POOLING * typical) / (freedom + _POOLING)
        return new.clip(old / _MAX_GROWTH, old * _MAX_GROWTH).clip(*_VARIANCE_LIMITS)

    def _weigh_jumps(self, jumps: Int64s, coefficients: Float32s, information: Float32s) -> Float32s:
        """The chance that each jump is real, given all other functions. Most are taken to be exactly 0."""
        gradients = coefficients * (1 / self.variances[jumps] + information)  # were the jump left out
        ratios = 1 + information * _JUMP_VARIANCE
        # In float32, logarithms differ from one processor to another, and the model would too.
        evidence = (gradients**2 * _JUMP_VARIANCE / ratios - np.log(ratios, dtype=float)) / 2
        prior = np.log(self.jumps_per_column * self.scales[jumps], dtype=float)
        return expit(evidence + prior).astype(np.float32)
