"""The `paribus` command: files in, pages and tables out."""

import sys
import traceback
import warnings
from collections.abc import Sequence

from paribus.cli.terminal import ExitCode, note
from paribus.errors import InputError


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command line, and exit with one of the documented codes."""
    try:
        from paribus.cli.commands import app

        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: note(f"Warning: {message}")
            # A model fitted on an array gets the file's names, for the sake of the charts.
            warnings.filterwarnings("ignore", "X has feature names")
            app(arguments, prog_name="paribus")
    except (Exception, KeyboardInterrupt) as error:
        sys.exit(_explain(error))


def _explain(error: BaseException) -> ExitCode:
    if _is_interrupt(error):
        return ExitCode.INTERRUPTED
    if isinstance(error, InputError):
        note(f"Error: {error}")
        return ExitCode.BAD_INPUT
    # Python's own code for a crash is 1, which would read as a failed gate.
    traceback.print_exception(error)
    return ExitCode.CRASHED


def _is_interrupt(error: BaseException | None) -> bool:
    """Compiled libraries wrap Ctrl-C in errors of their own."""
    return error is not None and (
        isinstance(error, KeyboardInterrupt) or _is_interrupt(error.__cause__ or error.__context__)
    )
