"""What users are told when something is wrong: the place, the cause and the cure."""

import difflib
import sys
import warnings
from collections.abc import Iterable
from contextlib import AbstractContextManager
from pathlib import Path
from types import FrameType

_PACKAGE = str(Path(__file__).parent)


class InputError(ValueError):
    """The data or an option cannot be used as given."""


class ModelFileError(InputError):
    """A saved model is damaged, is not a model, or comes from a newer release."""


class DataLostError(OSError):
    """A cluster lost rows that it cannot make again, or has no worker left."""


class MissingExtraError(ImportError):
    """A feature needs packages that are installed only on request."""

    def __init__(self, feature: str, extra: str) -> None:
        super().__init__(f'{feature} needs the {extra} extra; run: pip install "oddsmith[{extra}]"')


class OddsmithWarning(UserWarning):
    """The result stands, but rests on something that the user should know."""


def warn(message: str) -> None:
    """Issue an `OddsmithWarning` that points at the user's line, however deep the cause lies."""
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, OddsmithWarning, stacklevel=level)


def muted() -> AbstractContextManager[object]:
    """Silence for work that would only repeat a warning."""
    return warnings.catch_warnings(action="ignore", category=OddsmithWarning)


def listed(values: Iterable[object], most: int = 8) -> str:
    """Quote values for a message, cutting a long list short."""
    quoted = [repr(value.item() if hasattr(value, "item") else value) for value in values]
    more = f" and {len(quoted) - most} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + more


def suggest(wrong: object, known: Iterable[object]) -> str:
    """The cure for a mistyped name: its closest match, or else the choices."""
    choices = list(known)
    by_spelling = {str(choice).strip().casefold(): choice for choice in choices}
    close = difflib.get_close_matches(str(wrong).strip().casefold(), by_spelling, n=1)
    return f"did you mean {listed([by_spelling[close[0]]])}?" if close else f"choose from {listed(choices)}"
