"""The command line. Results go to standard output, and progress and notes to standard error.

Each command imports its work when it runs, so that `--help` is instant.
"""

import os
import signal
import sys
import traceback
import warnings
from collections.abc import Sequence

from cyclopts import App, Parameter

from fairfront.cli.audit import audit
from fairfront.cli.demo import demo
from fairfront.cli.drivers import drivers
from fairfront.cli.export import export
from fairfront.cli.fit import fit
from fairfront.cli.front_of import front_of
from fairfront.cli.influence import influence
from fairfront.cli.predict import predict
from fairfront.cli.repair import repair
from fairfront.cli.verify import verify
from fairfront.cli.with_holdout import with_holdout
from fairfront.core.findings import Doubt, Interface
from fairfront.errors import DecisionsDiffer, InputError, ToleranceNotMet
from fairfront.presentation.terminal import note
from fairfront.version import __version__

TOLERANCE_NOT_MET, BAD_INPUT, CRASHED, INTERRUPTED, BROKEN_PIPE = 1, 2, 3, 130, 141

_COMMANDS = (demo, fit, repair, front_of, with_holdout, audit, drivers, influence, predict, export, verify)

app = App(
    name="fairfront",
    help="Find the fairness-accuracy front of a model, and show that the chosen point holds.",
    help_epilogue="Exit codes: 0 done, 1 tolerance not met or decisions differ, 2 bad input, 3 crashed.",
    help_format="plaintext",
    version=__version__,
    default_parameter=Parameter(negative=()),
    result_action="return_value",
    suppress_keyboard_interrupt=False,
)
for place, command in enumerate(_COMMANDS):
    app.command(sort_key=place)(command)  # type: ignore[type-var]


def run(arguments: Sequence[str]) -> int:
    """Run one command, and return its exit code."""
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: note(f"Warning: {message}")
            app(arguments)
    except ToleranceNotMet as error:
        note(f"Tolerance not met. {error}")
        return TOLERANCE_NOT_MET
    except DecisionsDiffer as error:
        note(str(error))
        return TOLERANCE_NOT_MET
    except BrokenPipeError:  # whatever was reading the output, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return BROKEN_PIPE
    except Doubt as doubt:
        note(f"Error: {Doubt(doubt.questions, Interface.COMMAND_LINE)}")
        return BAD_INPUT
    except (InputError, OSError) as error:
        note(f"Error: {error}")
        return BAD_INPUT
    except KeyboardInterrupt:
        note("Interrupted. Nothing was left half-written.")
        return INTERRUPTED
    except Exception:  # Python would exit with 1, which a pipeline takes for a verdict
        note(traceback.format_exc())
        note("Error: fairfront crashed, so there is no result.")
        return CRASHED
    return 0


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that drafts are cleared
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    sys.exit(run(sys.argv[1:]))
