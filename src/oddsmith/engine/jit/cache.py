"""A cache of compiled kernels that cannot hand out stale machine code.

Numba's own cache watches only the file that defines a kernel, and ignores a folder that it cannot write.

Here the name of each file holds a hash of everything that the machine code depends on: the source, the
argument types, the compiler and the processor. A file with the right name can hold only the right code,
whoever wrote it and whatever its date.
"""

import hashlib
import logging
import pickle
import re
import sys
import uuid
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Any

import llvmlite
import numba
from numba.core import serialize
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys
from numba.misc.appdirs import user_cache_dir

# Relative imports would escape this pattern, and ruff forbids them.
_IMPORT = re.compile(rb"^(?:from|import) (oddsmith[\w.]*)(?: import (\w+)(?: as \w+)?$)?", re.MULTILINE)
_config: Any = numba.config


def _find_modules(folder: Traversable, package: str) -> Iterator[tuple[str, Traversable]]:
    """The name and the file of each module, in a folder or in a zip file."""
    for entry in folder.iterdir():
        if entry.name.endswith(".py") and entry.is_file():
            yield f"{package}.{entry.name.removesuffix('.py')}", entry
        elif entry.name != "__pycache__" and entry.is_dir():
            yield from _find_modules(entry, f"{package}.{entry.name}")


_FILES = dict(_find_modules(files("oddsmith"), "oddsmith"))
_SOURCES_AT_IMPORT = {name: file.read_bytes() for name, file in _FILES.items()}


@dataclass
class _Tally:
    """Of the kernels that this process has compiled."""

    n_compiled: int = 0
    n_unsaved: int = 0


tally = _Tally()


def list_folders() -> list[Path]:
    """Where compiled code is looked for. It is saved in the first of them that can be written."""
    package = Path(str(files("oddsmith")))
    own_name = f"oddsmith-{_hash(str(package))}"  # or installations would delete each other's files
    if _config.CACHE_DIR:
        return [Path(_config.CACHE_DIR, own_name)]
    return [package / "__pycache__", Path(user_cache_dir("numba", appauthor=False), own_name)]


class KernelCache(NullCache):
    """Keeps each compiled form of one kernel in a file of its own. `notice` is logged on a miss."""

    def __init__(self, function: Callable[..., Any], notice: str) -> None:
        self._function = function
        self._notice = notice
        self._module = function.__module__
        self._name = f"{self._module.removeprefix('oddsmith.')}.{function.__name__.strip('<>')}"

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        for path in self._list_paths(sig, target_context):
            with suppress(OSError, EOFError, pickle.UnpicklingError):  # missing, or cut short by a crash
                saved = pickle.loads(path.read_bytes())
                rtsys.initialize(target_context)  # all that machine code needs of Numba's slow start
                return CompileResult._rebuild(target_context, *saved)
        if self._notice:
            logging.getLogger("oddsmith").warning(self._notice)
        return None

    def save_overload(self, sig: Any, cres: Any) -> None:
        paths = self._list_paths(sig, cres.target_context)
        if paths:
            tally.n_compiled += 1
            tally.n_unsaved += not self._save(cres, paths)

    def _save(self, cres: Any, paths: list[Path]) -> bool:
        if cres.library.has_dynamic_globals:  # addresses that hold only in this process
            return False
        for path in paths:
            with suppress(OSError):  # a full or read-only disk costs the cache, not the result
                # If Oddsmith was upgraded while this process ran, the code may come from both releases.
                if any(_FILES[name].read_bytes() != old for name, old in _sources(self._module).items()):
                    return False
                _write(path, serialize.dumps(cres._replace(type_annotation="")._reduce()))
                self._remove_outdated(path.parent)
                return True
        return False

    def _list_paths(self, signature: Any, target_context: Any) -> list[Path]:
        if self._module not in _SOURCES_AT_IMPORT:  # as in a frozen program, which has no source
            return []
        function = self._function
        enclosed = serialize.dumps([cell.cell_contents for cell in function.__closure__ or ()])
        variant = (function.__code__.co_firstlineno, enclosed, str(signature))
        compiler = (sys.version_info[:2], numba.__version__, llvmlite.__version__, bool(_config.BOUNDSCHECK))
        processor = target_context.codegen().magic_tuple()
        name = f"{self._name}-{_source_hash(self._module)}-{_hash((variant, compiler, processor))}.nbc"
        return [folder / name for folder in list_folders()]

    def _remove_outdated(self, folder: Path) -> None:
        """Delete what was compiled from other source, which would pile up with every upgrade."""
        for file in folder.glob(f"{self._name}-*.nbc"):
            if _source_hash(self._module) not in file.name:
                with suppress(OSError):  # it may belong to another user
                    file.unlink()


def _write(path: Path, data: bytes) -> None:
    """Other processes see the whole file or none of it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{uuid.uuid4().hex}.partial")
    try:
        partial.write_bytes(data)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@cache
def _sources(module: str) -> dict[str, bytes]:
    """The source of a module and of all that it imports from Oddsmith, directly or not."""
    modules = [module]
    for name in modules:  # the list grows as it is read
        modules += [found for found in _list_imports(name) if found not in modules]
    return {name: _SOURCES_AT_IMPORT[name] for name in sorted(modules)}


@cache
def _list_imports(module: str) -> set[str]:
    imported = set()
    for parent, member in _IMPORT.findall(_SOURCES_AT_IMPORT[module]):
        # `from package import module` needs that module alone. Any other import of a package needs all.
        imported |= _modules_in(f"{parent.decode()}.{member.decode()}") or _modules_in(parent.decode())
    return imported


@cache
def _modules_in(name: str) -> set[str]:
    """A module itself, or all modules of a package."""
    return {module for module in _SOURCES_AT_IMPORT if f"{module}.".startswith(f"{name}.")}


@cache
def _source_hash(module: str) -> str:
    return _hash(_sources(module))


def _hash(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:16]
