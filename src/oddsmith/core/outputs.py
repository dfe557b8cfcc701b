"""Writing a file whole or not at all, with the same bytes on every system."""

import os
import stat
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from oddsmith.errors import InputError

PathLike = str | os.PathLike[str]


def check_writable(path: PathLike) -> None:
    """Refuse a path that can never be written as it stands."""
    target = Path(path).resolve()
    if not target.parent.is_dir() or target.is_dir():
        raise InputError(f"cannot write {str(path)!r}; name a file in a folder that exists")
    if target.exists() and not (target.stat().st_mode & stat.S_IWUSR or os.access(target, os.W_OK)):
        raise PermissionError(f"cannot write {str(path)!r}, which is read-only; choose another name")


def check_not_in_use(path: Path) -> None:
    """Refuse a file that another program has locked, as Excel does on Windows."""
    try:
        if os.access(path, os.W_OK):  # it exists, and only a lock can stand in the way
            path.open("r+b").close()
    except PermissionError as error:
        raise PermissionError(f"{_describe_lock(path)}; close it, or choose another name") from error


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path that takes the place of `path` only once the block has finished."""
    check_writable(path)
    target = Path(path).resolve()
    temporary = target.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        temporary.touch()
    except OSError as error:  # its message would name the temporary file
        raise type(error)(f"cannot write {str(path)!r} ({error.strerror}); choose another folder") from error
    try:
        if target.exists():
            temporary.chmod(target.stat().st_mode)  # a private file stays private
        yield temporary
        with temporary.open("rb+") as written:
            os.fsync(written.fileno())
        _move(temporary, target)
    finally:
        temporary.unlink(missing_ok=True)


def write_text(path: PathLike, text: str) -> None:
    """Write UTF-8, and leave line ends as they are."""
    with replacing(path) as temporary:
        temporary.write_bytes(text.encode(errors="replace"))


def _move(temporary: Path, target: Path) -> None:
    """Windows cannot replace a file that is open. The result may have taken hours, so it is kept."""
    try:
        temporary.replace(target)
    except PermissionError as error:
        kept = temporary.rename(target.with_name(f"new-{uuid.uuid4().hex[:8]}-{target.name}"))
        raise PermissionError(f"{_describe_lock(target)}; the new file is {str(kept)!r}") from error


def _describe_lock(path: Path) -> str:
    return f"cannot replace {path.name!r}, which is open in another program or protected"
