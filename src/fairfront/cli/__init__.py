"""The command line. Results go to standard output, and progress and notes to standard error.

Each command imports its work when it runs, so that `--help` is instant.
"""

import gc
import os
import signal
import sys
import traceback
import warnings
from collections.abc import Sequence
from typing import NamedTuple

from cyclopts import App, CycloptsError, Parameter

from fairfront.cli.add_audits import add_audits
from fairfront.cli.audit import audit
from fairfront.cli.demo import demo
from fairfront.cli.drivers import drivers
from fairfront.cli.export import export
from fairfront.cli.find_groups import find_groups
from fairfront.cli.fit import fit
from fairfront.cli.front_of import front_of
from fairfront.cli.influence import influence
from fairfront.cli.predict import predict
from fairfront.cli.repair import repair
from fairfront.cli.verify import verify
from fairfront.cli.with_holdout import with_holdout
from fairfront.core.findings import Doubt, Interface
from fairfront.errors import DecisionsDiffer, InputError, ToleranceNotMet
from fairfront.presentation.terminal import holding_json, note, print_json
from fairfront.version import __version__

TOLERANCE_NOT_MET, BAD_INPUT, CRASHED, INTERRUPTED, BROKEN_PIPE = 1, 2, 3, 130, 141

_INTERRUPTION = "Interrupted. Nothing was left half-written."
_COMMANDS = (
    demo,
    fit,
    repair,
    front_of,
    with_holdout,
    audit,
    add_audits,
    find_groups,
    drivers,
    influence,
    predict,
    export,
    verify,
)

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


class _Ending(NamedTuple):
    code: int = 0
    error: str | None = None
    """Why there is no result."""


def run(arguments: Sequence[str]) -> int:
    """Run one command, and return its exit code. With `--json`, one document is printed however it ends."""
    if "--json" not in arguments or {"--help", "-h", "--version"} & set(arguments):
        return _ending_of(arguments).code
    with holding_json() as result:
        code, error = _ending_of(arguments)
    document = {"version": __version__} | result
    if error is not None and not (result and code == TOLERANCE_NOT_MET):
        document = {"version": __version__, "verdict": None, "passed": None, "error": error}
    try:
        print_json(document | {"exit_code": code})
    except BrokenPipeError:
        return _after_broken_pipe().code
    return code


def _ending_of(arguments: Sequence[str]) -> _Ending:
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: note(f"Warning: {message}")
            app(arguments, exit_on_error=False)
    except CycloptsError as error:  # which has been printed
        return _Ending(BAD_INPUT, str(error))
    except ToleranceNotMet as error:
        note(reason := f"Tolerance not met. {error}")
        return _Ending(TOLERANCE_NOT_MET, reason)
    except DecisionsDiffer as error:
        note(str(error))
        return _Ending(TOLERANCE_NOT_MET)
    except BrokenPipeError:
        return _after_broken_pipe()
    except Doubt as doubt:
        return _failure(BAD_INPUT, str(Doubt(doubt.questions, Interface.COMMAND_LINE)))
    except (InputError, OSError) as error:
        return _failure(BAD_INPUT, str(error))
    except KeyboardInterrupt:
        note(_INTERRUPTION)
        return _Ending(INTERRUPTED, _INTERRUPTION)
    except Exception:  # Python would exit with 1, which a pipeline takes for a verdict
        note(traceback.format_exc())
        return _failure(CRASHED, "fairfront crashed, so there is no result.")
    return _Ending()


def _failure(code: int, error: str) -> _Ending:
    note(f"Error: {error}")
    return _Ending(code, error)


def _after_broken_pipe() -> _Ending:
    """Whatever was reading the output, such as `head`, has seen enough."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return _Ending(BROKEN_PIPE)


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that drafts are cleared
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    status = run(sys.argv[1:])
    gc.freeze()  # collecting the libraries' objects on the way out would take a tenth of a small job
    sys.exit(status)
