"""`fairfront fit`."""

import re
from dataclasses import replace
from pathlib import Path

from fairfront.cli.arguments import numbers
from fairfront.cli.options import Columns, FileOptions, Searching, Wanted, Wording
from fairfront.errors import InputError

_NUMBERS = re.compile(r"[\d. ]+|[\d.e-]+([,:] ?[\d.e-]+)+")
"""A --reference that holds only numbers is a ray, and any other is a group."""


def fit(
    data: Path,
    /,
    *,
    out: Path,
    names: Columns = Columns(),
    text: str | None = None,
    encoder: str | None = None,
    finetune: bool = False,
    validation: Path | None = None,
    method: str = "auto",
    fairness_scale: float | None = None,
    epochs: int | None = None,
    batch_size: int | None = None,
    learning_rate: float | None = None,
    device: str | None = None,
    checkpoint: Path | None = None,
    force: bool = False,
    json: bool = False,
    wanted: Wanted = Wanted(),
    search: Searching = Searching(),
    wording: Wording = Wording(),
    reading: FileOptions = FileOptions(),
) -> None:
    """Train a front of models on a file.

    Args:
        data: A CSV, TSV, Parquet, JSON Lines or xlsx file.
        out: The folder for the front, its picture and its report.
        text: A column of text, which is then the only feature.
        encoder: The name or folder of a sentence-transformers model.
        finetune: Train the text encoder too.
        validation: A file of rows that steer the search. By default they are split off DATA, as the holdout is.
        method: Such as cpt or fair-ij. By default repair, or cpt+ where --reference is a ray of fairness and
            accuracy losses, such as 1,2.
        fairness_scale: What the fairness loss is multiplied by.
        epochs: For a network.
        batch_size: For a network.
        learning_rate: For a network.
        device: Where a network runs. By default, a GPU if there is one.
        checkpoint: A folder where training saves its state, and from which it resumes.
        force: Replace a front that is already there.
        json: Print the results as JSON.
    """
    from fairfront.api.train import train
    from fairfront.cli.search import Output, SearchCommand

    pairs = [text for text in names.reference or [] if _NUMBERS.fullmatch(text)]
    if single := [text for text in pairs if not re.search("[,:]", text)]:
        raise InputError(f"A ray takes 2 numbers, such as 1,2. For a group, write --reference COLUMN={single[0]}.")
    rays = [numbers(pair, "--reference", 2) for pair in pairs] or None
    names = replace(names, reference=[text for text in names.reference or [] if text not in pairs])
    options = {"encoder": encoder, "references": rays, "fairness_scale": fairness_scale, "checkpoint": checkpoint}
    network = {"epochs": epochs, "batch_size": batch_size, "learning_rate": learning_rate, "device": device}
    given = {key: value for key, value in (options | network).items() if value is not None}
    job = SearchCommand(data, validation, names, wanted, search, reading, Output(out, force, json, search.all, wording))
    job.run(train, job.inputs(text=text), method=method, finetune=finetune, **given)
