"""Newton's method with step halving and optional lower bounds, for convex losses of a few coefficients."""

from collections.abc import Callable

import numpy as np

from oddsmith.core.arrays import Bools, Floats
from oddsmith.core.progress import checkpoint

Objective = Callable[[Floats], tuple[float, Floats, Floats]]  # the loss, its gradient and its Hessian

PILOT_ROWS = 1 << 16  # about how many rows a pilot fit uses
_MAX_STEPS = 100
_MAX_HALVINGS = 60
_ABSOLUTE_TOLERANCE = 1e-7  # on the decrease in loss that the next step promises
_RELATIVE_TOLERANCE = 1e-9


def minimise(objective: Objective, start: Floats, non_negative: Bools | None = None) -> tuple[Floats, Floats]:
    """The minimiser of a total loss, and the Hessian there. `non_negative` flags bounded coefficients."""
    point = start
    loss, gradient, hessian = objective(point)
    for _ in range(_MAX_STEPS):
        checkpoint()
        step = _newton_step(point, gradient, hessian, non_negative)
        if -(gradient @ step) < _ABSOLUTE_TOLERANCE + _RELATIVE_TOLERANCE * loss:
            return point + step, hessian
        for _ in range(_MAX_HALVINGS):
            trial = objective(point + step)
            if trial[0] <= loss:
                break
            step = step / 2
        else:
            break  # no step lowers the loss
        point = point + step
        loss, gradient, hessian = trial
    return point, hessian


def pilot_stride(n_rows: int) -> int:
    """A large fit starts from a pilot fit to every k-th row. This is k, or 0 if no pilot is needed.

    k is odd, so that labels which alternate are still both sampled.
    """
    return n_rows // PILOT_ROWS | 1 if n_rows > 4 * PILOT_ROWS else 0


def add_damping(hessian: Floats) -> Floats:
    """A copy with a slightly larger diagonal, invertible even if a feature is constant or repeated."""
    damped = hessian.copy()
    np.fill_diagonal(damped, hessian.diagonal() * (1 + 1e-12) + 1e-100)
    return damped


def _newton_step(point: Floats, gradient: Floats, hessian: Floats, non_negative: Bools | None) -> Floats:
    """The step to the minimum of the local quadratic, within the bounds."""
    hessian = add_damping(hessian)
    step = np.linalg.solve(hessian, -gradient).astype(np.float64)
    if non_negative is None or ((point + step)[non_negative] >= 0).all():
        return step
    from scipy.optimize import nnls

    # Project the unbounded minimum onto the bounds, in the Hessian's metric, by non-negative least squares.
    scale = np.sqrt(hessian.diagonal())
    root = np.linalg.cholesky(hessian / scale / scale[:, None]).T
    # An unbounded coefficient is written as the difference of two non-negative ones.
    design = np.hstack([root, -root[:, ~non_negative]])
    solution = nnls(design, root @ ((point + step) * scale), maxiter=100 * len(point))[0]
    target, negative_parts = np.split(solution, [len(point)])
    target[~non_negative] -= negative_parts
    return target / scale - point
