"""scikit-learn's metadata routing for `Calibrator`, without importing scikit-learn before it is used."""

from copy import deepcopy
from typing import Any, Self

from oddsmith.core.inputs import check_choice


class MetadataRoutingMixin:
    def get_metadata_routing(self) -> Any:
        """Ask scikit-learn's metadata routing for whatever `fit` and `score` can use.

        Returns
        -------
        sklearn.utils.metadata_routing.MetadataRequest
            A request for `sample_weight`, `counts`, `groups` and `time`, unless it has been changed.

        Examples
        --------
        >>> from oddsmith import Calibrator
        >>> Calibrator("score").get_metadata_routing().score.requests
        {'sample_weight': True}
        """
        from sklearn.utils.metadata_routing import MetadataRequest

        if hasattr(self, "_metadata_request"):  # scikit-learn's `clone` keeps this attribute
            return deepcopy(self._metadata_request)
        request = MetadataRequest(owner=type(self).__name__)
        for name in ("sample_weight", "counts", "groups", "time"):
            request.fit.add_request(param=name, alias=True)
        request.score.add_request(param="sample_weight", alias=True)
        return request

    def set_fit_request(self, **requests: bool | str | None) -> Self:
        """Change what scikit-learn's metadata routing brings to `fit`.

        Parameters
        ----------
        **requests : dict
            For an argument of `fit`: True, False, None, or the name under which it is passed.

        Returns
        -------
        Calibrator
            This calibrator.

        Examples
        --------
        >>> from oddsmith import Calibrator
        >>> Calibrator("score").set_fit_request(groups=False).get_metadata_routing().fit.requests["groups"]
        False
        """
        return self._set_requests("fit", requests)

    def set_score_request(self, **requests: bool | str | None) -> Self:
        """Change what scikit-learn's metadata routing brings to `score`.

        Parameters
        ----------
        **requests : dict
            For `sample_weight`: True, False, None, or the name under which it is passed.

        Returns
        -------
        Calibrator
            This calibrator.

        Examples
        --------
        >>> from oddsmith import Calibrator
        >>> Calibrator("score").set_score_request(sample_weight=False).get_metadata_routing().score.requests
        {'sample_weight': False}
        """
        return self._set_requests("score", requests)

    def _set_requests(self, method: str, requests: dict[str, bool | str | None]) -> Self:
        routing = self.get_metadata_routing()
        for name, alias in requests.items():
            check_choice(f"an argument of {method}", name, getattr(routing, method).requests)
            getattr(routing, method).add_request(param=name, alias=alias)
        self._metadata_request: Any = routing
        return self
