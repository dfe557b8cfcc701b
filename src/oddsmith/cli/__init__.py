"""The command line.

`commands` has a module for each command, which is imported only when that command runs. The modules beside
it are shared: `arguments`, `estimators`, `costs` and `sets` define options; `saved` and `scoring` put a
file's rows to a saved model; `fingerprint` recognises the training rows of a model in format 1; `reports` and
`plots` write files; `summaries` and `console` say what happened. All judgement about files and columns is the
library's.

Commands reach the estimators through the lazy names of `oddsmith`, so that a mistake in the arguments is
reported before the slow import of scikit-learn, and `predict` never imports it.
"""

import atexit
import errno
import gc
import os
import sys
from collections.abc import Sequence

from cyclopts import App, CycloptsError, Parameter

import oddsmith
from oddsmith.cli import console
from oddsmith.errors import InputError, MissingExtraError

_EXIT_USER_ERROR = 2
_EXIT_INTERRUPTED = 130
_EXIT_PIPE_CLOSED = 141
_OBJECTS_PER_COLLECTION = 20_000

COMMANDS = {
    "demo": "See it work on real data.",
    "fit": "Learn calibrated probabilities from a table.",
    "predict": "Give every row its probability and, with costs, a decision.",
    "calibrate": "Turn another model's scores into probabilities.",
    "evaluate": "Check probabilities against what happened.",
    "compare": "Compare models or existing scores on the same rows.",
    "explain": "Show which columns move the predictions.",
    "scorecard": "Show an additive model as whole points.",
    "grade": "Fit rating grades, and back-test them.",
    "adapt": "Adjust a model to another population.",
    "monitor": "Check whether new rows still look like the training rows.",
    "plan": "Work out how many rows or candidates a study needs.",
    "export": "Write a model as ONNX, SQL, a calculator or CSV, to use it without Python.",
    "describe": "Describe a saved model or calibrator.",
    "warm-up": "Compile now, so that later processes start quickly.",
}


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status. A user's mistake never ends in a traceback."""
    if arguments is None:  # the process is ours
        # Searching the modules for garbage, during imports and at exit, would take a fifth of a short run.
        gc.set_threshold(_OBJECTS_PER_COLLECTION)
        atexit.register(gc.freeze)
    words = list(sys.argv[1:] if arguments is None else arguments)
    try:
        with console.run_command(words):
            return _make_app(words)(words, exit_on_error=False, print_error=False)
    except KeyboardInterrupt:
        return _EXIT_INTERRUPTED
    except (InputError, MissingExtraError, CycloptsError, OSError) as error:
        if _is_pipe_closed(error):
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the flush at exit would fail
            return _EXIT_PIPE_CLOSED
        console.print_problem("error", str(error))
    except MemoryError:
        console.print_problem("error", "out of memory; use fewer rows or columns")
    return _EXIT_USER_ERROR


def _is_pipe_closed(error: Exception) -> bool:
    if sys.platform == "win32" and isinstance(error, OSError) and error.filename is None:
        return error.errno in (errno.EINVAL, errno.EPIPE)  # Windows reports it as either
    return isinstance(error, BrokenPipeError)


def _make_app(words: list[str]) -> App:
    app = App(
        name="oddsmith",
        help="Probabilities that people can act on. Start with `oddsmith demo`.",
        version=oddsmith.__version__,
        default_parameter=Parameter(negative=()),
        result_action="return_int_as_exit_code_else_zero",
        suppress_keyboard_interrupt=False,
    )
    for order, (name, summary) in enumerate(COMMANDS.items()):
        # Only the command being run takes its help from its docstring, since that imports its module.
        help_text = None if words[:1] == [name] else summary
        function = name.replace("-", "_")
        app.command(f"oddsmith.cli.commands.{function}:{function}", name=name, help=help_text, sort_key=order)
    return app
