"""The methods that export a model."""

from numpy.typing import ArrayLike

from oddsmith.core.arrays import Array
from oddsmith.core.onnx import require_onnx
from oddsmith.core.storage import PathLike
from oddsmith.data.frame import TableLike
from oddsmith.errors import warn
from oddsmith.model.export.description import describe_model
from oddsmith.model.export.onnx.interface import make_inputs
from oddsmith.model.state import ModelMixin


class ExportMixin(ModelMixin):
    def to_onnx(self, path: PathLike) -> None:
        """Write the whole model as an ONNX graph from its columns to `probabilities` and `label`.

        The graph includes the encodings, the calibration and the threshold, but no policy. This needs the
        ``onnx`` extra.

        Parameters
        ----------
        path : str or path-like
            The file to write. An older file is replaced atomically.

        Examples
        --------
        >>> from oddsmith import GradientBoostingClassifier
        >>> X, y = [[0], [1], [2], [3]], ["no", "no", "yes", "yes"]
        >>> model = GradientBoostingClassifier(n_estimators=3).fit(X, y)
        >>> model.to_onnx("risk.onnx")  # doctest: +SKIP
        """
        model = self._model
        require_onnx()
        from oddsmith.model.export.onnx.assembly import write_model  # it imports the extra

        write_model(path, describe_model(model))
        if model.policy is not None:
            warn(
                "the model's policy is not in the ONNX file; "
                "apply its costs to the probabilities, not to `label`"
            )

    def onnx_inputs(self, X: TableLike, offset: ArrayLike | None = None) -> dict[str, Array]:
        """Put a table into the form that the graph from `to_onnx` takes.

        Parameters
        ----------
        X : dataframe, array or sparse matrix of shape (n_rows, n_columns)
            The rows, with the columns that the model was fitted on.
        offset : array-like of shape (n_rows,) or (n_rows, n_classes), optional
            Log odds to add to each row's scores. Required if the model was fitted with an offset.

        Returns
        -------
        dict of str to ndarray
            The graph's inputs by name, ready for onnxruntime's ``InferenceSession.run``.

        Examples
        --------
        >>> from oddsmith import GradientBoostingClassifier
        >>> X, y = [[0], [1], [2], [3]], ["no", "no", "yes", "yes"]
        >>> model = GradientBoostingClassifier(n_estimators=3).fit(X, y)
        >>> model.onnx_inputs([[3]])
        {'X': array([[3.]])}
        """
        return make_inputs(self._model, X, offset)
