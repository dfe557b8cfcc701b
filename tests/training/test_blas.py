"""BLAS has one thread during a fit, and gets its own number back."""

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from oddsmith import GradientBoostingClassifier
from oddsmith.training import blas


def count_threads():
    return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}


@pytest.fixture(autouse=True)
def two_threads():
    with threadpool_limits(2, "blas"):
        if count_threads() != {2}:
            pytest.skip("this BLAS takes no limit")
        yield


def test_a_fit_lifts_the_limit_even_if_it_fails():
    def fail(event):
        if event.rounds:
            raise ValueError(count_threads())

    with pytest.raises(ValueError, match=r"^\{1\}$"):
        GradientBoostingClassifier(n_estimators=2).fit(np.arange(8)[:, None], [0, 1] * 4, progress=fail)
    assert count_threads() == {2}


def test_the_limit_lasts_until_the_last_of_two_fits_ends():
    first, second = blas._LIMIT.hold(), blas._LIMIT.hold()
    first.__enter__()
    second.__enter__()
    first.__exit__(None, None, None)
    during = count_threads()
    second.__exit__(None, None, None)
    assert (during, count_threads()) == ({1}, {2})
