"""The model file: a zip of JSON and `.npy` arrays, with no pickle, written atomically.

Only dataclasses marked `@stored` are ever rebuilt. Each checks itself in `__post_init__`, through
`require`, because compiled kernels trust the indices that they are given.

`migrations` brings older files up to date.
"""

import io
import json
import math
import zipfile
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from oddsmith.core.arrays import Array
from oddsmith.core.migrations import FORMAT, Node, migrate
from oddsmith.core.outputs import PathLike, replacing
from oddsmith.errors import InputError, ModelFileError

Storable = Any  # a stored record, an array, a number, text or None; or a tuple, list or dict of those
RecordClass = TypeVar("RecordClass", bound=type)


MAX_UNPACKED_BYTES = 4 << 30
_MANIFEST = "oddsmith.json"
_NPY_VERSION = (1, 0)
_MIN_SIZE_TO_INDEX = 2000
_UNIX = 3  # as a zip entry names the system that made it

_CLASS_BY_NAME: dict[str, type] = {}
_NAME_BY_CLASS: dict[type, str] = {}
_SHARED_CLASSES: set[type] = set()


def stored(name: str) -> Callable[[RecordClass], RecordClass]:
    """Let a dataclass be saved. `name` and the field names are part of the file format.

    To be saved in a smaller form, it may have `to_file`, which gives the fields, and `from_file`.
    """

    def register(record_class: RecordClass) -> RecordClass:
        _CLASS_BY_NAME[name] = record_class
        _NAME_BY_CLASS[record_class] = name
        record_class.__reduce__ = lambda self: (_rebuild, (type(self), _get_fields(self)))  # type: ignore[method-assign,assignment,misc]
        return record_class

    return register


def store_once(record_class: type) -> None:
    """Let several records hold one object of this class, which is then written once and read as one."""
    _SHARED_CLASSES.add(record_class)


def require(condition: object, what: str) -> None:
    """State an invariant of a stored record."""
    if not condition:
        raise ModelFileError(f"expected {what}")


def write(path: PathLike, record: Storable) -> None:
    """Save a stored record. Equal records give equal files, byte for byte."""
    arrays: dict[str, bytes] = {}
    manifest = json.dumps({"format": FORMAT, "content": _encode(record, arrays, [])})
    with replacing(path) as temporary, zipfile.ZipFile(temporary, "w") as archive:
        for name, data in {_MANIFEST: manifest.encode(), **arrays}.items():
            entry = zipfile.ZipInfo(name)
            entry.create_system = _UNIX  # or Windows would write other bytes
            archive.writestr(entry, data, zipfile.ZIP_DEFLATED, compresslevel=6)


def read(path: PathLike) -> Storable:
    """Open a record saved in this format or an earlier one. Its classes must have been imported."""
    with Path(path).open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                entries = _Entries(archive)
                manifest = json.loads(entries.read(_MANIFEST))
                if manifest["format"] <= FORMAT:
                    return _decode(migrate(manifest["content"], manifest["format"]), entries, [])
        except Exception as error:  # damage can trip any part of the zip, JSON or array readers
            raise ModelFileError(
                f"{str(path)!r} is damaged or is not an Oddsmith model ({error}); restore it or fit again"
            ) from error
    raise ModelFileError(
        f"{str(path)!r} is in format {manifest['format']}, newer than format {FORMAT}; upgrade Oddsmith"
    )


def _get_fields(record: Storable) -> dict[str, Storable]:
    return {field.name: getattr(record, field.name) for field in fields(record) if field.init}


def _rebuild(record_class: type, values: dict[str, Storable]) -> Storable:
    """Unpickle through the constructor, so that kernels get their own arrays and never a read-only map."""
    copies = {name: np.array(value) for name, value in values.items() if isinstance(value, np.ndarray)}
    return record_class(**values | copies)


def _encode(value: Storable, arrays: dict[str, bytes], shared: list[int]) -> Node:
    """Turn a value into JSON. Its arrays are added to `arrays`, and its shared records' ids to `shared`."""
    if id(value) in shared:
        return {"shared": shared.index(id(value))}
    if type(value) in _NAME_BY_CLASS or hasattr(value, "to_file"):  # a subclass may refuse to be saved
        parts = value.to_file() if hasattr(value, "to_file") else _get_fields(value)
        nodes = {name: _encode(part, arrays, shared) for name, part in parts.items()}
        if type(value) in _SHARED_CLASSES:
            shared.append(id(value))
        return {"record": _NAME_BY_CLASS[type(value)], "fields": nodes}
    match value:
        case np.ndarray() if value.dtype == object:
            return {"objects": _encode(list(value), arrays, shared)}
        case np.ndarray():
            return _encode_array(value, arrays)
        case np.generic():
            return _encode(value.item(), arrays, shared)
        case tuple():
            return {"tuple": _encode(list(value), arrays, shared)}
        case dict():
            return {"pairs": [_encode(list(pair), arrays, shared) for pair in value.items()]}
        case list():
            return [_encode(item, arrays, shared) for item in value]
        case str() | int() | float() | None:
            return value
    raise InputError(f"{value!r} cannot be saved; labels and options must be text, numbers or booleans")


def _encode_array(array: Array, arrays: dict[str, bytes]) -> Node:
    """An array of few distinct values is saved as a list of them, and each element's place in that list.

    The commonest come first and each byte of the places is saved apart, which suits the zip's compression.
    """
    if array.dtype.kind in "iuf" and array.itemsize in (2, 4, 8) and array.size >= _MIN_SIZE_TO_INDEX:
        as_bits = array.view(f"u{array.itemsize}")
        distinct, counts = np.unique(as_bits, return_counts=True)
        if len(distinct) <= min(array.size // 4, 1 << 16):
            order = np.argsort(-counts, kind="stable")
            places = np.argsort(order)[np.searchsorted(distinct, as_bits)]
            place_bytes = [places] if len(distinct) <= 256 else [places, places >> 8]
            return {
                "distinct": _add_array(distinct[order].view(array.dtype), arrays),
                "places": [_add_array(each.astype(np.uint8), arrays) for each in place_bytes],
            }
    return {"array": _add_array(array, arrays)}


def _add_array(array: Array, arrays: dict[str, bytes]) -> str:
    buffer = io.BytesIO()
    np.lib.format.write_array(buffer, np.asarray(array, order="C"), _NPY_VERSION, allow_pickle=False)
    name = f"{len(arrays)}.npy"
    arrays[name] = buffer.getvalue()
    return name


class _Entries:
    """A zip's entries. Each is read once, and all share one limit, or a small file could fill memory."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        self._unread = set(archive.namelist())
        self._n_bytes = 0
        self.count(sum(entry.file_size for entry in archive.infolist()))

    def count(self, n_bytes: int) -> None:
        self._n_bytes += n_bytes
        require(self._n_bytes <= MAX_UNPACKED_BYTES, f"at most {MAX_UNPACKED_BYTES >> 30} GiB unpacked")

    def read(self, name: str) -> bytes:
        require(name in self._unread, f"one entry for {name!r}, and one use of it")
        self._unread.remove(name)
        return self._archive.read(name)


def _decode(node: Node, entries: _Entries, shared: list[Storable]) -> Storable:
    """Undo `_encode`. `shared` lists the shared records that have been built so far."""
    match node:
        case {"record": name, "fields": nodes}:
            values = {field: _decode(part, entries, shared) for field, part in nodes.items()}
            record = _build_record(_CLASS_BY_NAME[name], values)
            if type(record) in _SHARED_CLASSES:
                shared.append(record)
            return record
        case {"shared": number}:
            return shared[number]
        case {"objects": items}:
            return np.fromiter(_decode(items, entries, shared), dtype=object, count=len(items))
        case {"array": name}:
            return _read_array(entries.read(name))
        case {"distinct": name, "places": [_] | [_, _] as names}:
            return _expand_array(entries, *(_read_array(entries.read(each)) for each in (name, *names)))
        case {"tuple": items}:
            return tuple(_decode(items, entries, shared))
        case {"pairs": pairs}:
            return dict(_decode(pairs, entries, shared))
        case list():
            return [_decode(item, entries, shared) for item in node]
    require(not isinstance(node, dict), "a known kind of entry")
    return node


def _build_record(record_class: type, values: dict[str, Storable]) -> Storable:
    for field in fields(record_class):
        if field.type is bool and field.name in values:
            require(isinstance(values[field.name], bool), f"true or false as {field.name}")
    return getattr(record_class, "from_file", record_class)(**values)


def _expand_array(
    entries: _Entries, distinct: Array, low_bytes: Array, high_bytes: Array | None = None
) -> Array:
    require(distinct.ndim == 1 and distinct.itemsize <= 8, "a list of distinct numbers")
    require(low_bytes.dtype == np.uint8, "bytes")
    entries.count(low_bytes.size * distinct.itemsize)
    if high_bytes is None:
        return distinct[low_bytes]
    require(high_bytes.dtype == np.uint8 and high_bytes.shape == low_bytes.shape, "two bytes for each place")
    return distinct[high_bytes.astype(np.uint16) << 8 | low_bytes]


def _read_array(data: bytes) -> Array:
    """Read a `.npy`, first making sure that its header asks for no more memory than it brings."""
    buffer = io.BytesIO(data)
    require(np.lib.format.read_magic(buffer) == _NPY_VERSION, "version 1.0 arrays")
    shape, in_column_order, dtype = np.lib.format.read_array_header_1_0(buffer)
    is_whole = math.prod(shape) * dtype.itemsize == len(data) - buffer.tell()
    require(is_whole and dtype.itemsize and not in_column_order, "whole arrays in row order")
    return np.load(io.BytesIO(data), allow_pickle=False)
