"""Models in MLflow. They are kept as Oddsmith's own files, so that opening one runs no code from it.

`mlflow.sklearn` cannot do that: by default it refuses every class that is not scikit-learn's own.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from oddsmith.calibration.calibrator import Calibrator
from oddsmith.core.storage import PathLike
from oddsmith.errors import InputError, MissingExtraError
from oddsmith.estimators.loading import load
from oddsmith.model.files import open_saved
from oddsmith.model.model import Model
from oddsmith.model.survival import SurvivalModel

__all__ = ["load_model", "log_model", "save_model"]


def log_model(model: Any, name: str = "model", **options: Any) -> Any:
    """Log a fitted model to the current MLflow run. This needs the ``mlflow`` extra.

    Served by MLflow, or opened by ``mlflow.pyfunc.load_model``, it predicts a data frame of probabilities,
    with a column for each class.

    Parameters
    ----------
    model : estimator, Model or Calibrator
        Anything of Oddsmith's that has a `save` method. To serve a survival model, give its ``at(horizon)``.
    name : str, default="model"
        The model's name in the run.
    **options : dict
        Arguments of ``mlflow.pyfunc.log_model``, such as `registered_model_name` or `input_example`.

    Returns
    -------
    mlflow.models.model.ModelInfo
        Its `model_uri` is what `load_model` takes.

    Examples
    --------
    >>> import oddsmith
    >>> model = oddsmith.GradientBoostingClassifier().fit([[0], [1], [2], [3]], [0, 0, 1, 1])
    >>> logged = oddsmith.mlflow.log_model(model, registered_model_name="risk")  # doctest: +SKIP
    """
    with _saved(model) as file:
        return _import_mlflow().pyfunc.log_model(name=name, loader_module=__name__, data_path=file, **options)


def save_model(model: Any, path: PathLike, **options: Any) -> None:
    """Write a fitted model as a folder in MLflow's format, without a run.

    Parameters
    ----------
    model : estimator, Model or Calibrator
        As for `log_model`.
    path : str or path-like
        The folder to make. It must be new or empty.
    **options : dict
        Arguments of ``mlflow.pyfunc.save_model``.

    Examples
    --------
    >>> import oddsmith
    >>> model = oddsmith.GradientBoostingClassifier().fit([[0], [1], [2], [3]], [0, 0, 1, 1])
    >>> oddsmith.mlflow.save_model(model, "risk")  # doctest: +SKIP
    """
    with _saved(model) as file:
        _import_mlflow().pyfunc.save_model(str(path), loader_module=__name__, data_path=file, **options)


def load_model(model_uri: PathLike) -> Any:
    """Open a model that `log_model` or `save_model` wrote.

    Parameters
    ----------
    model_uri : str or path-like
        A folder, or any of MLflow's addresses, such as ``"models:/risk/3"``.

    Returns
    -------
    estimator, Model or Calibrator
        What `oddsmith.load` gives, with all its methods.

    Examples
    --------
    >>> import oddsmith
    >>> model = oddsmith.mlflow.load_model("models:/risk/1")  # doctest: +SKIP
    """
    mlflow = _import_mlflow()
    with TemporaryDirectory() as downloads:
        folder = Path(mlflow.artifacts.download_artifacts(str(model_uri), dst_path=downloads))
        flavour = mlflow.models.Model.load(folder).flavors.get("python_function", {})
        if flavour.get("loader_module") != __name__:
            raise InputError(f"{str(model_uri)!r} is not Oddsmith's; open it with mlflow.pyfunc.load_model")
        return load(folder / flavour["data"])


class _Served:
    """What `mlflow.pyfunc` calls."""

    def __init__(self, model: Model | SurvivalModel | Calibrator) -> None:
        self._model = model

    def get_raw_model(self) -> Model | SurvivalModel | Calibrator:
        return self._model

    def predict(self, model_input: Any, params: dict[str, Any] | None = None) -> Any:
        import pandas

        if isinstance(self._model, SurvivalModel):
            raise InputError("a survival model needs a horizon to be served; log model.at(horizon)")
        index = model_input.index if isinstance(model_input, pandas.DataFrame | pandas.Series) else None
        names = [str(label) for label in self._model.classes_]
        return pandas.DataFrame(self._model.predict_proba(model_input), index, names)


def _load_pyfunc(path: str) -> _Served:
    """MLflow looks for a function of this name."""
    return _Served(open_saved(path))


@contextmanager
def _saved(model: Any) -> Iterator[str]:
    if not hasattr(model, "save"):
        raise InputError(
            f"a {type(model).__name__} has no Oddsmith file; "
            'log it with mlflow.sklearn.log_model and serialization_format="cloudpickle"'
        )
    with TemporaryDirectory() as folder:
        file = Path(folder, "model.odds")
        model.save(file)
        yield str(file)


def _import_mlflow() -> Any:
    try:
        import mlflow
    except ImportError:
        raise MissingExtraError("oddsmith.mlflow", "mlflow") from None
    return mlflow
