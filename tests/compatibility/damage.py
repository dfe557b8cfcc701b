"""Ways to damage a model file that leave it a sound zip."""

import io
import warnings
import zipfile

import numpy as np

from oddsmith import ModelFileError, load

MANIFEST = "oddsmith.json"
WRONG_VALUES = [None, -1, 2**70, float("nan"), "x", [], {"tuple": []}, {"array": "0.npy"}]


def read_entries(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def zipped(entries):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, data in entries.items():
            archive.writestr(name, data)
    return buffer.getvalue()


def npy(array):
    buffer = io.BytesIO()
    np.save(buffer, array, allow_pickle=True)
    return buffer.getvalue()


def opened(data, folder):
    """The model in these bytes, or None if it is refused."""
    (folder / "damaged.odds").write_bytes(data)
    try:
        with warnings.catch_warnings(action="ignore"):
            return load(folder / "damaged.odds")
    except ModelFileError:
        return None


def altered_arrays(array, rng):
    yield from (array[:-1] if array.ndim else array[None], np.append(array, array), array[None])
    yield array.astype(np.int16 if array.dtype.kind in "biuf" else "S1")
    if array.size and array.dtype.kind in "iuf":
        whole = array.dtype.kind != "f"
        ends = [np.iinfo(array.dtype).min, np.iinfo(array.dtype).max, 0, 1] if whole else [np.nan, np.inf, -1]
        for value in ends * (array.shape[-1] if array.dtype == np.int32 else 1):
            changed = array.copy()
            changed.flat[rng.integers(array.size)] = value
            yield changed


def altered_manifests(node):
    """Copies with one entry replaced or dropped. Of a list, only the first and last entries are."""
    places = node if isinstance(node, dict) else {0, len(node) - 1} if isinstance(node, list) and node else []
    for place in places:
        for wrong in [*WRONG_VALUES, *altered_manifests(node[place])]:
            changed = node.copy()
            changed[place] = wrong
            yield changed
        changed = node.copy()
        del changed[place]
        yield changed


def alter_manifest(manifest, rng):
    """Replace or drop one entry, which is found by a random descent so that long lists do not dominate."""
    parent, place = manifest, "content"
    while isinstance(node := parent[place], dict | list) and node and rng.random() < 0.93:
        places = list(node) if isinstance(node, dict) else range(len(node))
        places = [each for each in places if each != "record"]
        parent, place = node, places[rng.integers(len(places))]
    if rng.random() < 0.1:
        del parent[place]
    else:
        parent[place] = WRONG_VALUES[rng.integers(len(WRONG_VALUES))]
    return manifest
