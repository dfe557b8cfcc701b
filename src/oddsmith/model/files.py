"""Opening what was saved, without importing scikit-learn."""

from oddsmith.calibration.calibrator import Calibrator
from oddsmith.calibration.saved import SavedCalibrator
from oddsmith.core import storage
from oddsmith.core.storage import PathLike
from oddsmith.engine.bins import dates, differences, ratios  # noqa: F401 (a record must be imported to be read)
from oddsmith.engine.text import features  # noqa: F401 (a record must be imported to be read)
from oddsmith.errors import ModelFileError
from oddsmith.model.components import additive, linear, networks  # noqa: F401 (as above)
from oddsmith.model.model import Model
from oddsmith.model.survival import SurvivalModel


def open_saved(path: PathLike) -> Model | SurvivalModel | Calibrator:
    """Open a saved model or calibrator without importing scikit-learn, which is slow to start.

    Parameters
    ----------
    path : str or path-like
        A file that `save` wrote. It is checked, and no code in it is ever run.

    Returns
    -------
    Model, SurvivalModel or Calibrator
        A classifier comes as a `Model`. That predicts, explains, decides, monitors and exports as the
        estimator from `load` does, but cannot be fitted again. A `SurvivalModel` is the same for
        `CalibratedBoostingSurvival`.

    Raises
    ------
    ModelFileError
        If the file is damaged, or comes from a newer release.

    Examples
    --------
    >>> import tempfile
    >>> from oddsmith import GradientBoostingClassifier, open_saved
    >>> X, y = [[0], [1], [2], [3]], ["no", "no", "yes", "yes"]
    >>> model = GradientBoostingClassifier(n_estimators=3).fit(X, y)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     model.save(f"{folder}/risk.odds")
    ...     open_saved(f"{folder}/risk.odds")
    <Model of classes ['no', 'yes']: 1 columns, 3 trees>
    """
    record = read_record(path)
    return Calibrator.from_record(record) if isinstance(record, SavedCalibrator) else record


def read_record(path: PathLike) -> Model | SurvivalModel | SavedCalibrator:
    """Read a file that must hold a model or a calibrator."""
    record = storage.read(path)
    if not isinstance(record, Model | SurvivalModel | SavedCalibrator):
        raise ModelFileError(f"{str(path)!r} holds neither a model nor a calibrator; restore it or fit again")
    return record
