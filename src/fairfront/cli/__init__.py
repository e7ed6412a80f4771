"""The command line. Results go to standard output, and progress and notes to standard error."""

import os
import signal
import sys
import warnings
from collections.abc import Sequence

from fairfront.cli.commands import app
from fairfront.errors import InputError, ToleranceNotMet

TOLERANCE_NOT_MET, BAD_INPUT, INTERRUPTED, BROKEN_PIPE = 1, 2, 130, 141


def run(arguments: Sequence[str]) -> int:
    """Run one command, and return its exit code."""
    from fairfront.cli.terminal import note

    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: note(f"Warning: {message}")
            app(arguments)
    except ToleranceNotMet as error:
        note(f"Tolerance not met. {error}")
        return TOLERANCE_NOT_MET
    except BrokenPipeError:  # whatever was reading the output, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return BROKEN_PIPE
    except (InputError, OSError) as error:
        note(f"Error: {error}")
        return BAD_INPUT
    except KeyboardInterrupt:
        note("Interrupted. Nothing was left half-written.")
        return INTERRUPTED
    return 0


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that drafts are cleared
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    sys.exit(run(sys.argv[1:]))
