"""Exceptions and warnings, and helpers for messages that say what is wrong, where, and what to do."""

import difflib
import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from pathlib import Path

_PACKAGE_FOLDER = str(Path(__file__).parent)
_HELD_WARNINGS: ContextVar[list[str] | None] = ContextVar("held_warnings", default=None)


class InputError(ValueError):
    """The data or an option cannot be used as given.

    It is a ``ValueError``. Its message says what is wrong and how to put it right.

    Examples
    --------
    >>> from oddsmith import InputError, metrics
    >>> try:
    ...     metrics.log_loss([0, 1, 1], [0.2, 0.9])
    ... except InputError as error:
    ...     print(error)
    y has 3 values for 2 rows; give one a row
    """


class ModelFileError(InputError):
    """A saved model is damaged, is not a model, or comes from a newer release.

    `oddsmith.load` and `oddsmith.open_saved` raise it. It is an `InputError`.

    Examples
    --------
    >>> import oddsmith
    >>> try:
    ...     oddsmith.open_saved(oddsmith.__file__)
    ... except oddsmith.ModelFileError:
    ...     print("not a model")
    not a model
    """


class DataLostError(OSError):
    """A Dask cluster lost rows that it cannot compute again, or has no worker left.

    It is an ``OSError``, since nothing is wrong with the input. Load the data again and repeat the fit.

    Examples
    --------
    >>> from oddsmith import DataLostError
    >>> issubclass(DataLostError, OSError)
    True
    """


class MissingExtraError(ImportError):
    """A feature needs optional packages that are not installed.

    Parameters
    ----------
    feature : str
        What the user asked for.
    extra : str
        The name of the extra that installs the packages.

    Examples
    --------
    >>> from oddsmith.errors import MissingExtraError
    >>> print(MissingExtraError("to_onnx", "onnx"))
    to_onnx needs the onnx extra; run: pip install "oddsmith[onnx]"
    """

    def __init__(self, feature: str, extra: str) -> None:
        super().__init__(f'{feature} needs the {extra} extra; run: pip install "oddsmith[{extra}]"')


class OddsmithWarning(UserWarning):
    """A result was computed, but it rests on something that you should check.

    All of Oddsmith's own warnings have this class, so one filter silences them or makes them errors.

    Examples
    --------
    >>> import warnings
    >>> from oddsmith import Calibrator, OddsmithWarning
    >>> with warnings.catch_warnings(action="ignore", category=OddsmithWarning):  # too few events
    ...     calibrator = Calibrator("score", "platt").fit([1, 2, 3, 4], [0, 1, 0, 1])
    """


def warn(message: str, category: type[Warning] = OddsmithWarning) -> None:
    """Issue a warning that points at the first caller outside Oddsmith."""
    if (held := _HELD_WARNINGS.get()) is not None:
        held.append(message)
        return
    frame = sys._getframe()
    stacklevel = 1
    while frame.f_back is not None and frame.f_code.co_filename.startswith(_PACKAGE_FOLDER):
        frame = frame.f_back
        stacklevel += 1
    warnings.warn(message, category, stacklevel=stacklevel)


def suppress_warnings() -> AbstractContextManager[object]:
    """Silence Oddsmith's warnings, around work that would only repeat one."""
    return warnings.catch_warnings(action="ignore", category=OddsmithWarning)


@contextmanager
def hold_warnings() -> Iterator[list[str]]:
    """List the messages of this thread's warnings, and issue none. Other threads keep theirs."""
    held: list[str] = []
    token = _HELD_WARNINGS.set(held)
    try:
        yield held
    finally:
        _HELD_WARNINGS.reset(token)


def listed(values: Iterable[object], max_shown: int = 8) -> str:
    """Quote values for a message, cutting a long list short."""
    quoted = [repr(value.item() if hasattr(value, "item") else value) for value in values]
    more = f" and {len(quoted) - max_shown} more" if len(quoted) > max_shown else ""
    return ", ".join(quoted[:max_shown]) + more


def suggest(wrong: object, known: Iterable[object]) -> str:
    """Advice for a mistyped name: its closest match, or else all the choices."""
    choices = list(known)
    by_spelling = {str(choice).strip().casefold(): choice for choice in choices}
    close = difflib.get_close_matches(str(wrong).strip().casefold(), by_spelling, n=1)
    return f"did you mean {listed([by_spelling[close[0]]])}?" if close else f"choose from {listed(choices)}"
