"""Nothing is compiled twice, or before a call needs it."""

import gc
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
import pytest
from numba import types
from numba.core import event

from oddsmith.engine.jit.decorators import helper, kernel, kernel_for, readable


def test_only_the_signature_that_a_call_needs_is_compiled():
    @kernel_for((readable(types.float32, 1, "A"),), (readable(types.float64, 1, "A"),))
    def last(values):
        return values[len(values) - 1]

    assert not last.signatures
    values = np.arange(9.0)
    layouts = [values, values[::2], np.frombuffer(values.tobytes())]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(last, layouts * 4)) == [8] * 12
    assert last.signatures == [last.declared[1]]
    with pytest.raises(TypeError, match="not declared"):
        last(np.arange(9))


def test_a_helper_is_compiled_once_for_kernels_and_other_helpers():
    @helper
    def double(x):
        return 2 * x

    @helper
    def quadruple(x):
        return double(double(x))

    with event.install_recorder("numba:compile") as recorder:
        assert kernel(lambda x: double(x) + quadruple(x))(1) == 6
    names = [each.data["dispatcher"].__name__ for _, each in recorder.buffer if each.is_start]
    assert sorted(names) == ["<lambda>", "double", "quadruple"]
    assert gc.isenabled()


def test_kernels_are_compiled_where_users_have_disabled_numba(monkeypatch):
    monkeypatch.setattr(numba.config, "DISABLE_JIT", 1)
    at_most_two = helper(lambda x: min(x, 2))
    compiled = kernel(lambda x: at_most_two(x))
    assert (compiled(5), len(compiled.signatures)) == (2, 1)
    assert not numba.extending.is_jitted(numba.njit(lambda: 0))
