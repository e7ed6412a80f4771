"""`fairfront with-holdout`."""

from dataclasses import replace
from pathlib import Path

from fairfront.cli.arguments import check_ratio, separated, tolerance_of
from fairfront.cli.options import Columns, FileOptions, ModelFile, Wanted, Wording
from fairfront.errors import InputError


def with_holdout(
    front: Path,
    data: Path,
    /,
    *,
    out: Path,
    names: Columns = Columns(),
    force: bool = False,
    json: bool = False,
    all: bool = False,
    wanted: Wanted = Wanted(),
    source: ModelFile = ModelFile(),
    wording: Wording = Wording(),
    reading: FileOptions = FileOptions(),
) -> None:
    """Measure a saved front on new rows, and test its earlier choice first. By default, under the same tolerance.

    Args:
        front: The folder of a saved front, whose constraints, positive label and bins are used.
        data: A file of new rows. Name its label and its groups as you did for the front.
        out: The folder for the new front, its picture and its report.
        force: Replace a front that is already there.
        json: Print the results as JSON.
        all: Print every point, and not a few.
    """
    from fairfront.api.files import load_front
    from fairfront.cli.labelled_rows import labelled_rows
    from fairfront.cli.model_files import read_model
    from fairfront.cli.page_options import check_wording
    from fairfront.cli.policy_options import settled
    from fairfront.cli.saved_point import favorable_named
    from fairfront.cli.search import Output, finish
    from fairfront.io.store import check_destination

    check_wording(wording)
    check_destination(out, force)
    wanted = settled(wanted, names.policy)
    assume = separated(settled(names, names.policy).assume)
    earlier = load_front(front, read_model(source), assume=assume)
    check_ratio(wanted, earlier[0].audit.policy)
    favorable = favorable_named(wanted, earlier)
    own_favorable = earlier.selection and earlier.selection.tolerance.favorable
    own_favorable = earlier[0].audit.favorable if own_favorable is None else own_favorable
    if not wanted.has_tolerance and None not in (favorable, own_favorable) and favorable != own_favorable:
        raise InputError(f"The front's favourable outcome is {own_favorable!r}. To test another, give its --min-ratio.")
    rows, grouping, notes = labelled_rows(earlier, data, names, reading)
    later = earlier.with_holdout(rows, assume=assume, **grouping)
    later.notes.extend(notes)

    tolerance = tolerance_of(wanted, favorable)
    if earlier.selection is not None and not wanted.has_tolerance:
        own = earlier.selection.tolerance
        tolerance = replace(own, confidence=tolerance.confidence) if wanted.confidence else own
    finish(later, tolerance, Output(out, force, json, all, wording))
