"""`warm_up`: compiling kernels before they are needed."""

import os
from typing import Any

from oddsmith.calibration.calibrator import Calibrator
from oddsmith.engine.jit import cache
from oddsmith.engine.jit.decorators import compile_other_signatures
from oddsmith.errors import InputError, suppress_warnings
from oddsmith.model.files import open_saved
from oddsmith.model.model import Model
from oddsmith.model.survival import SurvivalModel
from oddsmith.model.warming import exercise


def warm_up(*models: Any) -> int:
    """Compile Oddsmith's kernels now and save them, so that later processes compile nothing.

    Call it while a container image is built. The code is for this processor, or for the one that the
    variables ``NUMBA_CPU_NAME`` and ``NUMBA_CPU_FEATURES`` name.

    Parameters
    ----------
    *models : str, path-like or fitted model
        Saved or fitted Oddsmith models. Only what they need to predict, decide and explain is compiled.
        Without any, everything is, including what fits need.

    Returns
    -------
    int
        The number of kernels that were compiled. It is 0 if all had been saved before.

    Raises
    ------
    OSError
        If a kernel was compiled but could not be saved.

    Examples
    --------
    >>> from oddsmith import GradientBoostingClassifier, warm_up
    >>> model = GradientBoostingClassifier(n_estimators=3).fit([[0], [1], [2], [3]], [0, 0, 1, 1])
    >>> n_compiled = warm_up(model)
    >>> warm_up(model)
    0
    """
    n_before = cache.tally.n_compiled
    for model in list(map(_find_model, models)) or _fit_samples():
        if not isinstance(model, Calibrator):  # it needs a kernel only to fit
            exercise(model)
    compile_other_signatures()
    if cache.tally.n_unsaved:
        folders = " or ".join(repr(str(folder)) for folder in cache.list_folders())
        raise OSError(f"cannot save compiled code in {folders}; set NUMBA_CACHE_DIR to a writable folder")
    return cache.tally.n_compiled - n_before


def _find_model(given: Any) -> Model | SurvivalModel | Calibrator:
    model = open_saved(given) if isinstance(given, str | os.PathLike) else getattr(given, "model_", given)
    if not isinstance(model, Model | SurvivalModel | Calibrator):
        raise InputError(f"warm_up takes fitted Oddsmith models or their files; got {type(given).__name__}")
    return model


def _fit_samples() -> list[Model | SurvivalModel | Calibrator]:
    from oddsmith.estimators.samples import fit_samples  # it imports scikit-learn

    with suppress_warnings():
        return [_find_model(sample.estimator) for sample in fit_samples()]
