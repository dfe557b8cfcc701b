"""A whole model as one ONNX file, for programs that are not written in Python. See docs/onnx.md."""

from importlib.util import find_spec
from typing import Any

from oddsmith import storage
from oddsmith.errors import InputError, MissingExtraError, warn
from oddsmith.export.interface import feed
from oddsmith.inputs import Array
from oddsmith.model.model import Model
from oddsmith.storage import PathLike

__all__ = ["onnx_inputs", "to_onnx"]


def to_onnx(model: Any, path: PathLike) -> None:
    """Write a fitted booster as an ONNX graph from its columns to `probabilities` and `label`."""
    if find_spec("onnx") is None:
        raise MissingExtraError("export to ONNX", "onnx")
    from oddsmith.export.assembly import serialise

    frozen = _frozen(model)
    content = serialise(frozen)
    with storage.replacing(path) as scratch:
        scratch.write_bytes(content)
    if frozen.policy is not None:
        warn(
            "the model's policy is not in the ONNX file; apply its costs to the probabilities, not to `label`"
        )


def onnx_inputs(model: Any, X: Any, offset: Any = None) -> dict[str, Array]:
    """A table as the exported graph takes it, ready for `InferenceSession.run`."""
    return feed(_frozen(model), X, offset)


def _frozen(model: Any) -> Model:
    frozen = getattr(model, "model_", model)
    if not isinstance(frozen, Model):
        raise InputError(
            f"this {type(model).__name__} cannot be exported; give a fitted "
            "CalibratedBoostingClassifier or GradientBoostingClassifier"
        )
    return frozen
