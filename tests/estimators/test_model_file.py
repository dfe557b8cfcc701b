"""A damaged file gives a clear error or a working model, never a crash or another kind of error."""

import io
import json
import warnings
from dataclasses import replace

import numpy as np
import pytest
from compatibility.damage import (
    MANIFEST,
    altered_arrays,
    altered_manifests,
    npy,
    opened,
    read_entries,
    zipped,
)

from oddsmith import CalibratedBoostingClassifier, GradientBoostingClassifier, ModelFileError, load
from oddsmith.core import storage


@pytest.fixture(scope="module", params=["plain", "calibrated"])
def saved(request, mixed, tmp_path_factory):
    """A small model's file, and rows to try it on, of which some have values that it never met."""
    path = tmp_path_factory.mktemp("models") / "model.odds"
    if request.param == "plain":
        X, y = mixed(200, classes=3)
        GradientBoostingClassifier(n_estimators=2, random_state=0).fit(X, y).save(path)
    else:
        X, y = mixed(200)
        model = CalibratedBoostingClassifier(prevalence=0.2).fit(X, y).model_
        few_trees = model.ensemble.slice_trees(len(model.ensemble.trees) - 4, len(model.ensemble.trees))
        replace(model, components=(few_trees, *model.components[1:])).save(path)
    rows = X[:20].copy()
    rows.loc[0, "town"], rows.loc[1, "age"] = "elsewhere", np.nan
    return path, rows


def check_works(model, rows):
    """A model that loads may ask for other input, but what it returns is probabilities."""
    with warnings.catch_warnings(action="ignore"):
        try:
            p, alone = model.predict_proba(rows), model.predict_proba(rows[2:3])
        except ValueError as error:
            assert "column" in str(error) or "offset" in str(error)
            return
        assert np.isfinite(p).all() and np.allclose(p.sum(axis=1), 1)
        np.testing.assert_allclose(alone[0], p[2], rtol=1e-9)
        assert len(model.predict(rows)) == len(model.decision_function(rows)) == len(rows)
        assert len(model.explain(rows[:3]).log_odds) == 3


def test_a_file_cut_short_is_refused(saved, tmp_path):
    data = saved[0].read_bytes()
    for length in np.linspace(0, len(data) - 1, 60).astype(int):
        assert opened(data[:length], tmp_path) is None


def test_a_flipped_bit_is_refused_or_changes_nothing(saved, tmp_path):
    data, rows, rng = saved[0].read_bytes(), saved[1][2:], np.random.default_rng(0)
    expected, refused = load(saved[0]).predict_proba(rows), 0
    for bit in rng.integers(8 * len(data), size=300):
        flipped = bytearray(data)
        flipped[bit // 8] ^= 1 << bit % 8
        if (model := opened(flipped, tmp_path)) is None:
            refused += 1
        else:  # the bit was in a part of the zip that says nothing of the model, such as a date
            np.testing.assert_array_equal(model.predict_proba(rows), expected)
    assert refused > 150


def test_altered_arrays_in_a_sound_zip(saved, tmp_path):
    entries, rng = read_entries(saved[0]), np.random.default_rng(0)
    n_opened = 0
    for name in sorted(entries.keys() - {MANIFEST}):
        with np.errstate(all="ignore"):
            arrays = list(altered_arrays(np.load(io.BytesIO(entries[name])), rng))
        for array in arrays:
            if model := opened(zipped(entries | {name: npy(array)}), tmp_path):
                check_works(model, saved[1])
                n_opened += 1
    assert n_opened > 0


def test_altered_entries_in_the_manifest(saved, tmp_path):
    entries, rng = read_entries(saved[0]), np.random.default_rng(0)
    manifests = list(altered_manifests(json.loads(entries[MANIFEST])))
    n_opened = 0
    for number in rng.permutation(len(manifests))[:400]:
        if model := opened(zipped(entries | {MANIFEST: json.dumps(manifests[number])}), tmp_path):
            check_works(model, saved[1])
            n_opened += 1
    assert n_opened > 0


@pytest.mark.parametrize("field", range(4))
def test_an_index_out_of_range_is_refused(saved, tmp_path, field):
    entries = read_entries(saved[0])
    ensemble = json.loads(entries[MANIFEST])["content"]["fields"]["components"]["tuple"][0]
    name = ensemble["fields"]["trees"]["fields"]["splits"]["tuple"][field]["array"]
    for value in 1000, -1000, 2**31 - 1, -(2**31):
        splits = np.load(io.BytesIO(entries[name]))
        splits[-1] = value
        assert opened(zipped(entries | {name: npy(splits)}), tmp_path) is None


@pytest.mark.parametrize(("names", "reason"), [("aaa", "one use of it"), ("abc", "GiB unpacked")])
def test_a_small_file_cannot_unpack_to_more_than_the_limit(tmp_path, monkeypatch, names, reason):
    monkeypatch.setattr(storage, "MAX_UNPACKED_BYTES", 2_000_000)
    entries = {name: npy(np.zeros(100_000, np.uint8)) for name in names}
    entries |= {name.upper(): npy(np.ones(1)) for name in names}
    content = [{"distinct": name.upper(), "places": [name]} for name in names]  # 800 kB each
    (tmp_path / "m.odds").write_bytes(
        zipped(entries | {MANIFEST: json.dumps({"format": 2, "content": content})})
    )
    with pytest.raises(ModelFileError, match=reason):
        load(tmp_path / "m.odds")


def test_a_pickle_is_never_run(saved, tmp_path):
    class Trap:
        def __reduce__(self):
            return (tmp_path / "sprung").touch, ()

    assert opened(zipped(read_entries(saved[0]) | {"0.npy": npy(np.array([Trap()]))}), tmp_path) is None
    assert not (tmp_path / "sprung").exists()


def test_a_newer_format_asks_for_an_upgrade(saved, tmp_path):
    manifest = json.dumps({"format": storage.FORMAT + 1, "content": {"record": "yet to be invented"}})
    (tmp_path / "new.odds").write_bytes(zipped({MANIFEST: manifest}))
    with pytest.raises(ModelFileError, match=f"newer than format {storage.FORMAT}; upgrade"):
        load(tmp_path / "new.odds")


def test_a_record_that_is_no_model_is_refused(saved, tmp_path):
    storage.write(tmp_path / "part.odds", load(saved[0]).model_.schema)
    with pytest.raises(ModelFileError, match="neither a model nor a calibrator"):
        load(tmp_path / "part.odds")


def test_saving_again_gives_the_same_bytes(saved, tmp_path):
    load(saved[0]).save(tmp_path / "again.odds")
    assert (tmp_path / "again.odds").read_bytes() == saved[0].read_bytes()


def test_the_order_within_a_set_does_not_reach_the_file(tmp_path):
    X = np.random.default_rng(0).normal(size=(50, 9))
    for name, allowed in ("a", {0, 8}), ("b", {8, 0}):  # they collide, so each keeps its own order
        model = GradientBoostingClassifier(n_estimators=2, interaction_cst=[allowed], random_state=0)
        model.fit(X, X[:, 0] > 0).save(tmp_path / name)
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
