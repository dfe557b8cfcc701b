"""The command line. A command's module is imported only when that command runs.

Commands reach what fits through the lazy names of `oddsmith`, so that a mistake is told before a slow import.
"""

import os
import sys
from collections.abc import Sequence

from cyclopts import App, CycloptsError, Parameter

import oddsmith
from oddsmith.cli import console
from oddsmith.errors import InputError, MissingExtraError

MISTAKE, INTERRUPTED, PIPE_CLOSED = 2, 130, 141

COMMANDS = {
    "demo": "See it work on real data.",
    "fit": "Learn calibrated probabilities from a table.",
    "predict": "Give every row its probability and, with costs, a decision.",
    "calibrate": "Turn another model's scores into probabilities.",
    "evaluate": "Check probabilities against what happened.",
    "explain": "Show which columns move the predictions.",
    "adapt": "Carry a model over to another population.",
    "monitor": "Check whether new rows still look like the model's own.",
    "plan": "Work out how many rows or candidates a study needs.",
    "export": "Write a model as ONNX, to run it without Python.",
    "describe": "Tell what a saved model or calibrator is.",
}


def _app(running: Sequence[str]) -> App:
    app = App(
        name="oddsmith",
        help="Probabilities that people can act on. Start with `oddsmith demo`.",
        version=oddsmith.__version__,
        default_parameter=Parameter(negative=()),
        result_action="return_int_as_exit_code_else_zero",
        suppress_keyboard_interrupt=False,
    )
    for order, (name, summary) in enumerate(COMMANDS.items()):
        text = None if name in running else summary  # its docstring would need its module
        app.command(f"oddsmith.cli.{name}:{name}", name=name, help=text, sort_key=order)
    return app


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status. A user's mistake never ends in a traceback."""
    words = list(sys.argv[1:] if arguments is None else arguments)
    try:
        with console.session(words):
            return _app(words[:1])(words, exit_on_error=False, print_error=False)
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the last flush would fail too
        return PIPE_CLOSED
    except (InputError, MissingExtraError, CycloptsError, OSError) as error:
        console.complain("error", str(error))
    except MemoryError:
        console.complain("error", "out of memory; use fewer rows or columns")
    return MISTAKE
