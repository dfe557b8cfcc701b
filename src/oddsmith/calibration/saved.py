"""What a `Calibrator` has fitted, as its file holds it."""

from dataclasses import dataclass
from typing import Any

from oddsmith.calibration.record import Calibration
from oddsmith.core.arrays import Array
from oddsmith.core.storage import require, stored
from oddsmith.errors import listed

ONNX_INPUT = "scores"


@stored("calibrator")
@dataclass(frozen=True, eq=False)
class SavedCalibrator:
    """All that a `Calibrator` has fitted, and all that its file holds.

    Parameters
    ----------
    calibration : Calibration
        The fitted map and the evidence for it.
    classes : ndarray of shape (n_classes,)
        The labels, in the order that `calibration` works in. Of two, the event is the last.
    method : str
        The method that was asked for.
    random_state : int
        The seed that was given.
    file_metadata : object, optional
        Any horizon and cause, and how the command line read the file of scores.
    is_event_first : bool, default=False
        Whether the event comes first in `Calibrator.classes_`.
    is_event_unclear : bool, default=False
        Whether the event was neither named nor plain from the labels.
    columns : ndarray of shape (n_classes,), optional
        The label of each column of input. By default they follow `classes`.

    Examples
    --------
    >>> from oddsmith import Calibrator
    >>> Calibrator("score", "platt", positive=0).fit([1, 1, 0] * 30, [0, 1, 1] * 30).record_.classes
    array([1, 0])
    """

    calibration: Calibration
    classes: Array
    method: str
    random_state: int
    file_metadata: Any = None
    is_event_first: bool = False
    is_event_unclear: bool = False
    columns: Array | None = None

    def __post_init__(self) -> None:
        require(isinstance(self.calibration, Calibration), "a calibration")
        require(self.classes.ndim == 1 and len(self.classes) >= 2, "two classes or more")
        require(self.calibration.map.fits(len(self.classes)), "a map for these classes")
        for flag in self.is_event_first, self.is_event_unclear:
            require(
                flag is False or (flag is True and len(self.classes) == 2), "an event only of two classes"
            )
        if self.columns is not None:
            require(self.columns.shape == self.classes.shape, "a column for each class")
            require(set(self.columns.tolist()) == set(self.classes.tolist()), "columns named by the classes")

    def reorder(self, by_class: Array) -> Array:
        """Turn the last axis from the order of `classes` to the public one, or back.

        Parameters
        ----------
        by_class : ndarray of shape (..., n_classes)
            Anything with an entry for each class.

        Returns
        -------
        ndarray
            The same entries, reversed if `is_event_first`.

        Examples
        --------
        >>> from oddsmith import Calibrator
        >>> record = Calibrator("score", "platt", positive=0).fit([1, 1, 0] * 30, [0, 1, 1] * 30).record_
        >>> record.reorder(record.classes)
        array([0, 1])
        """
        return by_class[..., ::-1].copy() if self.is_event_first else by_class

    @property
    def input_columns(self) -> Array:
        """The label of each column of input."""
        return self.classes if self.columns is None else self.columns

    @property
    def input_meaning(self) -> str:
        """What the input is, in words."""
        noun = self.calibration.kind.replace("_", " ")
        if len(self.classes) == 2:
            return f"the {noun} of class {listed(self.classes[1:])}"
        return f"the {noun} of each class, in the order {listed(self.input_columns, len(self.classes))}"
