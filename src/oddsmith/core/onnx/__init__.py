"""Writing ONNX files, for models and calibrators. Only the modules inside import the `onnx` extra."""

from importlib.util import find_spec

from oddsmith.errors import MissingExtraError


def require_onnx() -> None:
    if find_spec("onnx") is None:
        raise MissingExtraError("export to ONNX", "onnx")


def make_unique(name: str, taken: set[str]) -> str:
    """Add underscores until a name is free. A graph has one set of names, and the columns keep theirs."""
    while name in taken:
        name += "_"
    return name
