"""`oddsmith warm-up`."""

from pathlib import Path

import oddsmith
from oddsmith.cli import arguments, console
from oddsmith.data.files.opening import check_exists


def warm_up(*models: Path, json: arguments.Json = False) -> None:
    """Compile Oddsmith's kernels now and save them, so that later processes compile nothing.

    ```
    oddsmith warm-up risk.odds
    oddsmith warm-up
    ```

    Parameters
    ----------
    models : Path
        Saved models. Only what they need to predict, decide and explain is compiled. By default everything
        is, including what fits need.
    """
    for path in models:
        check_exists(path)
    n_compiled = oddsmith.warm_up(*models)
    console.print_result(json, {"compiled": n_compiled}, f"Kernels compiled: {n_compiled}")
