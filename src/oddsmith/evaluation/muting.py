"""Silence for work that would only repeat a warning."""

import warnings
from contextlib import AbstractContextManager

from oddsmith.errors import OddsmithWarning


def muted() -> AbstractContextManager[object]:
    return warnings.catch_warnings(action="ignore", category=OddsmithWarning)
