"""The bins that drift is measured in."""

import numpy as np
import polars as pl
import pytest

from oddsmith.drift import bins, profile_columns


@pytest.mark.parametrize(
    ("values", "names"),
    [
        ([0, 1], ["under 0", "0 to 0.5", "0.5 to 1", "over 1"]),
        ([2, 3], ["under 2", "2 to 2.5", "2.5 to 3", "over 3"]),
    ],
)
def test_a_bin_below_a_repeated_value_is_not_said_to_hold_it(values, names):
    assert bins.name_bins(bins.find_edges(np.repeat(values, 100).astype(float))[0]) == names


def test_a_polars_frame_is_profiled_as_its_columns_are():
    columns = {"age": np.arange(100.0), "dose": np.arange(100.0) % 7}
    frame = pl.DataFrame(columns)
    expected = profile_columns(columns).columns
    for name, profile in profile_columns(frame).columns.items():
        assert profile.counts.tolist() == expected[name].counts.tolist()
