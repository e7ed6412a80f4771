"""`fairfront drivers`."""

from pathlib import Path
from typing import Any

from fairfront.cli.arguments import check_output, label_named
from fairfront.cli.model_files import read_model
from fairfront.cli.options import Columns, ModelFile, Reading, Wanted
from fairfront.cli.terminal import note, print_json, print_table, printable, say
from fairfront.errors import InputError, check_count


def drivers(
    data: Path,
    /,
    *,
    front: Path | None = None,
    point: int | None = None,
    text: str | None = None,
    top: int = 15,
    max_rows: int | None = None,
    out: Path | None = None,
    report: Path | None = None,
    json: bool = False,
    names: Columns = Columns(),
    source: ModelFile = ModelFile(),
    reading: Reading = Reading(),
) -> None:
    """Print each feature's part in the difference between groups: for a --model, or before and after a repair.

    Args:
        data: The rows to explain. They need no labels.
        front: The folder of a saved front.
        point: The point's number in the front's table. By default, the one chosen when it was saved.
        text: The column of text that the model reads.
        top: How many features to print; 0 for all.
        max_rows: With more rows than this, a sample is explained. By default 20,000.
        out: A .csv, .tsv, .jsonl or .parquet file for every feature's parts.
        report: An HTML file for the front's report, with the drivers on it.
        json: Print the results as JSON.
    """
    import pandas as pd

    from fairfront.api.drivers import drivers
    from fairfront.api.files import report as write_report
    from fairfront.cli.saved_point import choose
    from fairfront.io.tables.writing import check_table_path, write_table

    check_count("--top", top, least=0)
    if front is None and source.model is None:
        raise InputError("Name a fitted model with --model, or a saved front with --front.")
    if front is None and (point is not None or report):
        raise InputError("--point and --report need --front, the folder of a saved front.")
    if report and point is not None:
        raise InputError("The report is of the point that was chosen, so --report takes no --point.")
    choice = choose(front, source, Wanted(), point) if front else None
    for path in filter(None, (out, report)):
        check_output(path, data, names.policy, *(choice.inputs if choice else [source.model]))
    if out:
        check_table_path(out)
    models = {"model": read_model(source)} if choice is None else _before_and_after(choice)
    X, calls = _rows(data, names, reading, text, models)
    options: dict[str, Any] = {} if max_rows is None else {"max_rows": max_rows}
    if report and choice:
        if len(calls) > 1:
            raise InputError("A report holds the drivers of one attribute. Name it with --group.")
        (call,) = calls.values()
        write_report(explained := choice.front.with_drivers(X, **call, **options), report)
        known: list[Any] = [explained[choice.front.index(model)].change.drivers for model in models.values()]
        note(f"Wrote the report to {report}.")
    results = []
    for attribute, call in calls.items():
        found = (
            known if report else [drivers(model, X, **call, **options, task=names.task) for model in models.values()]
        )
        table, facts = pd.concat(dict(zip(models, found)), axis=1, names=["model"]), found[-1].attrs
        for line in facts["notes"]:
            note(line)
        if not json:
            _print(table, attribute, facts, top)
        long = table.melt(ignore_index=False, value_name="part").reset_index()
        results.append(long.assign(attribute=attribute, reference=facts["reference"], unit=facts["unit"]))
    if out:
        write_table([pd.concat(results).astype(dict.fromkeys(["feature", "group", "reference"], str))], out)
    if json:
        print_json({"point": choice and choice.number, "drivers": pd.concat(results).to_dict("records")})


def _before_and_after(choice: Any) -> dict[str, Any]:
    baselines = (point for point in choice.front if point.audit is choice.point.change.before)
    before = next(baselines, choice.point)
    return {"model": before} if before is choice.point else {"before": before, "after": choice.point}


def _rows(
    data: Path, names: Columns, reading: Reading, text: str | None, models: dict[str, Any]
) -> tuple[Any, dict[str, dict[str, Any]]]:
    """The features, and for each attribute the other arguments of `drivers`."""
    import pandas as pd

    from fairfront.cli.inputs import Inputs, LabelledFile
    from fairfront.cli.new_rows import NewRows
    from fairfront.core.groups import Grouping
    from fairfront.front.point import Point

    model = next(iter(models.values()))
    is_point = isinstance(model, Point)
    if is_point:  # its own schema says how its columns are read
        source = LabelledFile(data, names, reading)
        wanted = [name for name in (source.label, source.weight, *source.groups) if name]
        table: Any = source.interpreter()(pd.concat(source.chunks(source.file, wanted)))
        new = NewRows(data, reading, model.predictor, None)
        X, labels = pd.concat(features for _, features in new).loc[table.index], model.classes
        for line in new.notes():
            note(line)
    else:
        inputs = Inputs([data], names, reading, text=text, model=model, labelled=False)
        source, table, labels = inputs.source, inputs.tables[0], getattr(model, "classes_", [0, 1])
        X = inputs.rows(0).X  # type: ignore[union-attr]
    positive = [label_named(word, labels) for word in source.names.positive or []]
    if len(positive) > 1:
        raise InputError("Drivers are of the score of one label. Give --positive once.")
    shared = {"sample_weight": table.get(source.weight)}
    shared["pos_label"] = positive[0] if positive else model.audit.pos_label if is_point else None
    calls: dict[str, Any] = {}
    for constraint in source.asked.constraints("mean_parity"):
        if constraint.within is not None:
            raise InputError(f"Drivers compare whole groups. For {constraint.within!r}, add it as a --group instead.")
        columns, groups = constraint.columns or source.groups, source.sensitive_features(table)
        grouping = Grouping(**source.grouping()).of_columns(table, columns)
        own = {"sensitive_features": groups[columns] if constraint.columns else groups}
        name = " & ".join(columns) if isinstance(groups, pd.DataFrame) else "group"
        if name in calls and calls[name]["reference"] != constraint.reference:
            name += f" against {constraint.reference or 'the largest group'}"
        calls[name] = shared | own | {"reference": constraint.reference} | vars(grouping)
    return X, calls


def _print(table: Any, attribute: str, facts: dict[str, Any], top: int) -> None:
    """The largest first, with each group's before and after side by side."""
    say(f"Each feature's part in the difference from {facts['reference']}, by {attribute}, in {facts['unit']}:")
    compared = [key for key in table.columns if key[-1] != facts["reference"]]
    order = list(dict.fromkeys(key[1:] for key in compared))
    table = table[sorted(compared, key=lambda key: order.index(key[1:]))]
    table = table.iloc[(-table.abs().max(axis=1)).argsort(kind="stable")]
    rest = table.iloc[top or len(table) :]
    lines = [*table.iloc[: top or None].iterrows(), *[(f"({len(rest):,} others)", rest.sum())] * bool(len(rest))]
    header = [" ".join(map(str, [*key[1:], key[0]])).removesuffix(" model") for key in table.columns]
    rows = [[name, *(f"{part:+.3f}" for part in parts)] for name, parts in [*lines, ("total", table.sum())]]
    print_table(["feature", *map(printable, header)], rows, bold=len(lines))
