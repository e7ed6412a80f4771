"""`fairfront export`."""

from pathlib import Path

from fairfront.cli.arguments import check_output, separated
from fairfront.cli.options import ModelFile, Wanted
from fairfront.presentation.terminal import note, print_json


def export(
    front: Path,
    /,
    *,
    out: Path,
    point: int | None = None,
    assume: list[str] | None = None,
    json: bool = False,
    wanted: Wanted = Wanted(),
    source: ModelFile = ModelFile(),
) -> None:
    """Write one point's model, to run without fairfront.

    Args:
        front: The folder of a saved front.
        out: A .onnx file, or a file or folder in the model's own format.
        point: The point's number in the front's table.
        assume: With same_model, a --model that cannot be checked is taken for the one that was repaired.
        json: Print the results as JSON.
    """
    from fairfront.cli.saved_point import choose
    from fairfront.core.findings import read_statements
    from fairfront.models.black_box import BlackBox
    from fairfront.models.export import export

    choice = choose(front, source, wanted, point, read_statements(separated(assume)))
    check_output(out, *choice.inputs)
    chosen = choice.point
    beside = export(chosen.served, out, chosen.file_reading)

    note(f"Wrote {out}. The decision is {chosen.predictor.describe_rule()}.")
    if chosen.predictor.takes_offset:
        note(chosen.predictor.base.offset_rule)
    if isinstance(chosen.predictor.base, BlackBox):
        note("The file holds the correction alone, which is added to your own model's score.")
    if beside:
        note(f"{beside[0]} holds that rule.")
    if len(beside) > 1:
        note(f"The model reads encoded columns, in the order and with the codes that {beside[1]} lists.")
    if json:
        threshold = chosen.predictor.threshold
        print_json({"out": str(out), "point": choice.number, "threshold": threshold, "classes": chosen.classes})
