"""`fairfront demo`."""

from importlib.util import find_spec
from pathlib import Path

from fairfront.presentation.terminal import note
from fairfront.progress import show_progress


def demo(*, out: Path = Path("fairfront-demo"), force: bool = False, all: bool = False, json: bool = False) -> None:
    """Find the front of the Adult census table, with CPT, Fair-IJ and the repair path.

    Args:
        out: The folder for the front, its picture and its report.
        force: Replace a front that is already there.
        all: Print every point, and not a few.
        json: Print the results as JSON.
    """
    from fairfront.api.train import train
    from fairfront.auditing.limit import Tolerance
    from fairfront.cli.search import Output, finish
    from fairfront.data.demo import load_adult
    from fairfront.io.store import check_destination
    from fairfront.results.front import Front

    check_destination(out, force)
    adult = load_adult()
    note("Adult: 48,842 people in the 1994 US census. Who earns over $50K, with demographic parity by sex?")

    def front_by(method: str) -> Front:
        return train(
            adult.drop(columns="income"),
            adult.income,
            sensitive_features=adult.sex,
            constraints="demographic_parity",
            method=method,
            pos_label=">50K",
            favorable=">50K",
        )

    with show_progress():
        if find_spec("torch"):
            front = front_by("cpt") + front_by("fair-ij") + front_by("repair")
        else:
            note("CPT and Fair-IJ train networks here, so they need the extra fairfront[torch]. Only the path is run.")
            front = front_by("repair")
    finish(front, Tolerance(max_gap=0.05), Output(out, force, json, all))
