import sys
from types import ModuleType

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis.extra import numpy as arrays

from oddsmith import InputError, OddsmithWarning
from oddsmith.core import inputs
from oddsmith.data.frame import as_frame
from oddsmith.data.table import is_sparse


@given(arrays.arrays(arrays.integer_dtypes() | arrays.unsigned_integer_dtypes() | arrays.boolean_dtypes(), 4))
def test_factorize_agrees_with_unique(values):
    for vector in values, values[:1].repeat(3), values.astype(object):
        found, codes = inputs.factorize(vector, "y")
        np.testing.assert_array_equal(found, np.unique(vector))
        np.testing.assert_array_equal(found[codes], vector)


@pytest.mark.parametrize(
    "values",
    [np.int8([-128, -1]), np.int8([-60, 60]), np.uint64([2**64 - 1, 2**64 - 9]), np.uint8([255, 130])],
)
def test_factorize_at_the_ends_of_a_type(values):
    found, codes = inputs.factorize(values, "y")
    assert found.dtype == values.dtype and found[codes].tolist() == values.tolist()


@pytest.mark.parametrize(
    "y",
    [
        [0, np.nan, 1],
        ["a", np.nan, "b"],
        ["a", None, "b"],
        pd.array([True, None, False]),
        pd.Series(["a", None, "b"], dtype="category"),
        pl.Series([0, None, 1]),
        np.ma.array([0, 1, 1], mask=[0, 1, 0]),
        np.array(["2024", "NaT", "2025"], "M8[Y]"),
        np.array(["a", None, "b"], np.dtypes.StringDType(na_object=None)),
    ],
)
def test_a_missing_label_is_found_however_it_is_spelt(y):
    with pytest.raises(InputError, match=r"missing .* first in row 1"):
        inputs.encode_labels(y)


@pytest.mark.parametrize(
    ("y", "message"),
    [
        ([1, 1], "only one class, 1"),
        ([], "no rows"),
        ([0.5, 1.0], "continuous"),
        (np.array([0.5, 1.0], object), "continuous"),
        ([0, np.inf], "continuous"),
        ([1, "a"], "mixes text and numbers"),
        ([[0, 1], [1, 0]], "1d array"),
    ],
)
def test_bad_labels(y, message):
    with pytest.raises(InputError, match=message):
        inputs.encode_labels(y)


def test_known_classes_keep_their_order():
    classes = np.array(["well", "ill"])
    assert inputs.encode_labels(["ill", "ill", "well"], classes=classes)[1].tolist() == [1, 1, 0]
    with pytest.raises(InputError, match="holds 'Sick', but the classes are 'well', 'ill'"):
        inputs.encode_labels(["Sick"], classes=classes)


@pytest.mark.parametrize("scale", [1e-300, 1, 1e307])
def test_weights_are_relative(scale):
    np.testing.assert_allclose(inputs.as_weights(np.array([0, 3, 9]) * scale, 3), [0, 0.5, 1.5])
    assert inputs.as_weights([scale] * 3, 3) is None


def test_effective_sample_size():
    assert inputs.effective_sample_size(np.array([1.0, 1, 2])) == pytest.approx(16 / 6)


@pytest.mark.parametrize("values", [np.ma.array([1.0, 2], mask=[0, 1]), np.ma.array([1, 2], mask=[0, 1])])
def test_a_masked_number_is_not_read(values):
    with pytest.raises(InputError, match="first in row 1"):
        inputs.as_finite(values, "p")


@pytest.mark.parametrize("values", [np.array([1 + 1j]), ["one"], [10**400], [[1], [1, 2]]])
def test_what_is_no_real_number_is_refused(values):
    with pytest.raises(InputError, match="scores must hold numbers"):
        inputs.as_floats(values, "scores")


def test_rounding_is_forgiven_without_writing_to_the_input():
    p = np.array([-1e-6, 1.00001])
    assert inputs.as_probabilities(p).tolist() == [0, 1] and p[1] == 1.00001
    np.testing.assert_allclose(inputs.as_forecast([[0.33, 0.33, 0.33]]), 1 / 3)
    with pytest.raises(InputError, match=r"row 1 add up to 0\.5"):
        inputs.as_forecast([[0.5, 0.5], [0.25, 0.25]])


@pytest.mark.parametrize("value", [True, "3", None, np.nan, np.inf, 10**400, 0, 11, 2.5, [3]])
def test_a_number_out_of_bounds_or_of_another_type(value):
    with pytest.raises(InputError, match="depth must be a whole number, above 0, at most 10; got"):
        inputs.check_number("depth", value, 0, 10, above=True, whole=True)


def test_choices_go_by_type_and_value():
    inputs.check_choice("warm_start", np.True_, (False, True))
    with pytest.raises(InputError, match="choose from False, True"):
        inputs.check_choice("warm_start", 1, (False, True))
    with pytest.raises(InputError, match="did you mean 'balanced'"):
        inputs.check_choice("effort", "Balenced", ("fast", "balanced"))


@pytest.mark.parametrize("dtype", [object, str])
def test_spellings_of_one_label_are_one_class(dtype):
    y = np.array(["ill ", "Well", "ill ", "ILL", " Well", "well", "Well", "'ill'"], dtype)
    with pytest.warns(OddsmithWarning, match="only in spaces or letter case"):
        classes, codes = inputs.encode_labels(y, positive="well")
    assert classes[codes].tolist() == ["ill", "Well", "ill", "ill", "Well", "Well", "Well", "ill"]
    assert classes.tolist() == ["ill", "Well"]
    assert inputs.encode_labels(y, classes=classes)[1].tolist() == codes.tolist()


@pytest.mark.parametrize("labels", [["AA", "Aa", "aa"], ["A", "B", "C", "a", "b"], [" no", " yes"]])
def test_labels_that_only_look_misspelt_are_kept(labels):
    assert inputs.encode_labels(labels)[0].tolist() == labels


@pytest.mark.parametrize("index", [[3, 1, 2], ["c", "a", "b"], [7, 7, 5], [("a", 2), ("a", 1), ("b", 1)]])
def test_indexes_in_another_order_are_refused(index):
    X = pd.DataFrame({"a": [1, 2, 3]}, index=pd.Index(index))
    with pytest.raises(InputError, match="X and groups have the same index labels"):
        inputs.check_same_index(X=X, y=X.a, time=None, groups=X.a.sort_index())
    with pytest.raises(InputError, match="y and groups"):
        inputs.check_same_index(X=X.to_numpy(), y=X.a, groups=X.a.sort_index())
    inputs.check_same_index(X=X, y=X.a.reset_index(drop=True), groups=[3, 2, 1])  # other labels: by position


def test_times_to_an_event_are_not_classes():
    y = np.array([(True, 3.0), (False, 8.0)], dtype=[("status", bool), ("days", float)])
    with pytest.raises(InputError, match=r"'status', 'days'.*time-to-event"):
        inputs.encode_labels(y)


@pytest.mark.parametrize("dtype", [object, str, bytes, np.int8, np.uint64])
def test_factorize_agrees_with_unique_on_many_values(dtype):
    vector = np.random.default_rng(0).integers(-128, 128, 300).astype(dtype)
    for found, expected in zip(
        inputs.factorize(vector, "y"), np.unique(vector, return_inverse=True), strict=True
    ):
        np.testing.assert_array_equal(found, expected, strict=True)


def test_a_library_that_another_thread_is_importing_has_no_objects(monkeypatch):
    for name in "pandas", "scipy.sparse":
        monkeypatch.setitem(sys.modules, name, ModuleType(name))
    inputs.check_same_index(y=[0, 1], p=[0.2, 0.9])
    assert not is_sparse(np.eye(2))
    assert as_frame({"age": [40, 50]}).n_rows == 2
