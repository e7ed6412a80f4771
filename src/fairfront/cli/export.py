"""`fairfront export`."""

from pathlib import Path

from fairfront.cli.arguments import check_output
from fairfront.cli.options import ModelFile, Wanted
from fairfront.presentation.terminal import note, print_json


def export(
    front: Path,
    /,
    *,
    out: Path,
    point: int | None = None,
    json: bool = False,
    wanted: Wanted = Wanted(),
    source: ModelFile = ModelFile(),
) -> None:
    """Write one point's model, to run without fairfront.

    Args:
        front: The folder of a saved front.
        out: A .onnx file, or a file in the model's own format.
        point: The point's number in the front's table.
        json: Print the results as JSON.
    """
    from fairfront.cli.saved_point import choose
    from fairfront.data.encoding import TableEncoder

    choice = choose(front, source, wanted, point)
    check_output(out, *choice.inputs)
    chosen = choice.point
    chosen.export(out)

    note(f"Wrote {out}. The decision is {chosen.predictor.describe_rule()}.")
    is_onnx = out.suffix.lower() == ".onnx"  # whose graph holds the rule and the encoding itself
    if not is_onnx:
        note(f"{out}.decision.json holds that rule.")
        if isinstance(chosen.predictor.reader, TableEncoder):
            note(f"The model reads encoded columns, in the order and with the codes that {out}.encoding.json lists.")
    if json:
        threshold = chosen.predictor.threshold
        print_json({"out": str(out), "point": choice.number, "threshold": threshold, "classes": chosen.classes})
