import json
import pickle
import stat
import zipfile
from dataclasses import dataclass
from typing import Any

import numpy as np
import pytest

from oddsmith import InputError, ModelFileError
from oddsmith.core import storage
from oddsmith.core.migrations import Change


@storage.stored("test_box")
@dataclass(frozen=True)
class Box:
    content: Any


@pytest.fixture
def path(tmp_path):
    return tmp_path / "box.odds"


@pytest.mark.parametrize(
    "content",
    [
        None,
        [1, 2.0, True, "é\ud800", 2**70, float("inf"), 0.1 + 0.2],
        {1: (2, [3]), "1": {"record": "test_box"}, (1, 2): Box(None)},
        np.arange(6, dtype=np.float32).reshape(2, 3).T,
        np.array(["a", 1, None], object),
        np.array(["2024-01-31"], "M8[D]"),
        np.zeros((0, 3), np.int32),
    ],
)
def test_values_come_back_in_their_own_types(path, content):
    storage.write(path, Box(content))
    assert repr(storage.read(path)) == repr(Box(content))


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "i4", "u2", ">i8"])
@pytest.mark.parametrize("n_distinct", [1, 256, 257, 1000])
def test_an_array_of_few_values_comes_back_bit_for_bit(path, dtype, n_distinct):
    rng = np.random.default_rng(0)
    distinct = np.frombuffer(rng.bytes(8 * n_distinct), dtype, n_distinct)  # NaNs of any kind among them
    array = distinct[rng.integers(n_distinct, size=(90, 70))].T
    storage.write(path, Box(array))
    found = storage.read(path).content
    assert (found.dtype, found.shape, found.tobytes()) == (array.dtype, array.shape, array.tobytes())
    with zipfile.ZipFile(path) as archive:
        assert b"distinct" in archive.read("oddsmith.json")


@pytest.mark.parametrize(
    ("name", "damaged"),
    [
        ("0.npy", np.zeros(299)),
        ("0.npy", np.zeros((300, 2))),
        ("0.npy", np.zeros(300, "U99")),
        ("1.npy", np.full(3000, -1)),
        ("2.npy", np.zeros(1, np.uint8)),
    ],
)
def test_damage_to_such_an_array_is_found(path, name, damaged):
    storage.write(path, Box(np.arange(3000) % 300))
    with zipfile.ZipFile(path) as archive:
        others = {each: archive.read(each) for each in archive.namelist() if each != name}
    with zipfile.ZipFile(path, "w") as archive:
        for each, data in others.items():
            archive.writestr(each, data)
        with archive.open(name, "w") as member:
            np.save(member, damaged)
    with pytest.raises(ModelFileError):
        storage.read(path)


def test_what_cannot_be_saved_leaves_no_file(path):
    with pytest.raises(InputError, match="cannot be saved"):
        storage.write(path, Box(object()))
    assert not list(path.parent.iterdir())


def test_an_interrupted_save_leaves_the_old_file_whole(path, monkeypatch):
    storage.write(path, Box("old"))
    write_member = zipfile.ZipFile.writestr

    def interrupted(archive, member, *rest, **options):
        write_member(archive, member, *rest, **options)
        raise KeyboardInterrupt

    monkeypatch.setattr(zipfile.ZipFile, "writestr", interrupted)
    with pytest.raises(KeyboardInterrupt):
        storage.write(path, Box(np.arange(9)))
    assert storage.read(path) == Box("old") and list(path.parent.iterdir()) == [path]


def test_saving_through_a_link_keeps_the_link_and_the_permissions(path):
    link = path.with_name("latest.odds")
    path.touch(0o600)
    link.symlink_to(path)
    storage.write(link, Box(1))
    assert link.is_symlink() and storage.read(path) == Box(1) and stat.S_IMODE(path.stat().st_mode) == 0o600


def test_a_folder_is_no_place_for_a_model(tmp_path):
    for place in tmp_path, tmp_path / "absent" / "box.odds":
        with pytest.raises(InputError, match="a folder that exists"):
            storage.write(place, Box(1))


def test_an_array_cannot_ask_for_more_memory_than_it_brings(path):
    storage.write(path, Box(np.zeros(1)))
    with zipfile.ZipFile(path) as archive:
        manifest = archive.read("oddsmith.json")
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("oddsmith.json", manifest)
        with archive.open("0.npy", "w") as member:
            header = {"descr": "<f8", "fortran_order": False, "shape": (2**50,)}
            np.lib.format.write_array_header_1_0(member, header)
    with pytest.raises(ModelFileError, match="expected whole arrays"):
        storage.read(path)


def test_the_unpacked_size_is_capped(path, monkeypatch):
    storage.write(path, Box(np.arange(10_000)))
    monkeypatch.setattr(storage, "MAX_UNPACKED_BYTES", 10_000)
    with pytest.raises(ModelFileError, match="unpacked"):
        storage.read(path)


def test_a_pickle_is_not_a_model(path):
    path.write_bytes(pickle.dumps([1, 2]))
    with pytest.raises(ModelFileError, match="is not an Oddsmith model"):
        storage.read(path)


@storage.stored("test_crate")
@dataclass(frozen=True)
class Crate:
    items: Any


storage.store_once(Crate)


def write_by_hand(path, format_number, content):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("oddsmith.json", json.dumps({"format": format_number, "content": content}))


@pytest.fixture
def format_3(monkeypatch):
    """A made-up history: a `bag` of a `thing` became a `sack` of an `item`, and then a crate of `items`."""
    migrations = {
        1: {"bag": Change("sack", {"thing": "item"})},
        2: {"sack": Change("test_crate", convert=lambda old: {"items": {"tuple": [old["item"]]}})},
    }
    monkeypatch.setattr(storage, "FORMAT", 3)
    monkeypatch.setattr("oddsmith.core.migrations.FORMAT", 3)
    monkeypatch.setattr("oddsmith.core.migrations.MIGRATIONS", migrations)


@pytest.mark.parametrize(
    ("format_number", "name", "fields"),
    [(1, "bag", {"thing": 7}), (2, "sack", {"item": 7}), (3, "test_crate", {"items": {"tuple": [7]}})],
)
def test_each_earlier_format_is_migrated_step_by_step(path, format_3, format_number, name, fields):
    write_by_hand(path, format_number, {"record": name, "fields": fields})
    assert storage.read(path) == Crate((7,))


def test_a_migration_reaches_nested_records_and_leaves_other_values_alone(path, format_3):
    bag = {"record": "bag", "fields": {"thing": {"record": "bag", "fields": {"thing": "thing"}}}}
    content = {"pairs": [["record", "bag"], ["thing", [{"tuple": [bag]}]]]}
    write_by_hand(path, 1, {"record": "test_box", "fields": {"content": content}})
    assert storage.read(path) == Box({"record": "bag", "thing": [(Crate((Crate(("thing",)),)),)]})


def test_a_record_that_cannot_be_migrated_is_damage(path, format_3):
    for format_number, fields in (1, {}), (0, {"thing": 7}):
        write_by_hand(path, format_number, {"record": "bag", "fields": fields})
        with pytest.raises(ModelFileError, match="damaged"):
            storage.read(path)


def test_a_shared_record_is_written_once_and_read_as_one(path):
    first, second = Crate(np.arange(3)), Crate(np.arange(4))
    storage.write(path, Box([first, second, Box(second), first]))
    with zipfile.ZipFile(path) as archive:
        assert archive.namelist() == ["oddsmith.json", "0.npy", "1.npy"]
    found = storage.read(path).content
    assert found[0] is found[3] and found[1] is found[2].content and len(found[1].items) == 4
