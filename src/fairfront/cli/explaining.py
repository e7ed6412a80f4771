"""The work of `fairfront drivers`: from a file and one or two models to a table for each attribute."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from fairfront.api.drivers import drivers
from fairfront.auditing.drivers import MOST_ROWS
from fairfront.cli.arguments import label_named, separated
from fairfront.cli.inputs import Inputs
from fairfront.cli.labelled_file import LabelledFile
from fairfront.cli.new_rows import NewRows, read_by_all
from fairfront.cli.options import Columns, FileOptions
from fairfront.cli.policy_options import settled
from fairfront.cli.saved_point import Choice
from fairfront.core.attributes import Attributes
from fairfront.core.columns import spelling
from fairfront.core.findings import read_statements
from fairfront.core.groups import Partition
from fairfront.core.types import Json, Label, UserModel
from fairfront.errors import InputError
from fairfront.io.tables.conventions import Conventions
from fairfront.presentation.terminal import note, print_table, printable, say
from fairfront.results.front import Front
from fairfront.results.point import Point


def before_and_after(choice: Choice) -> dict[str, Point]:
    """The chosen point, after the model that it is compared with if the front still has that."""
    baselines = (point for point in choice.front if point.audit is choice.point.change.before)
    before = next(baselines, choice.point)
    return {"model": before} if before is choice.point else {"before": before, "after": choice.point}


class Explaining:
    """The rows of a file, read as the `models` read them. Those are points of one front, or one model of the user's."""

    def __init__(
        self,
        data: Path,
        names: Columns,
        reading: FileOptions,
        earlier: Conventions | None,
        text: str | None,
        models: Mapping[str, Point | UserModel],
        max_rows: int | None,
    ) -> None:
        self.models = models
        self.task = names.task
        assume = separated(settled(names, names.policy).assume)
        model = next(iter(models.values()))
        if isinstance(model, Point):  # its own schema says how its columns are read
            source = LabelledFile(data, names, reading, earlier=earlier)
            wanted = [name for name in (source.label, source.weight, *source.groups) if name]
            table = source.interpreter()(pd.concat(source.chunks(source.file, wanted)))
            stated, columns = read_statements(assume), read_by_all(models.values())
            new_rows = NewRows(data, source.reading, earlier, model.predictor, None, stated, None, columns, source)
            self.X = pd.concat(chunk.X for chunk in new_rows).loc[table.index]
            for line in new_rows.notes():
                note(line)
            pos_label = _positive(source, model.classes, model.audit.pos_label)
        else:
            inputs = Inputs([data], names, reading, text=text, model=model, labelled=False)
            source, table, self.X = inputs.source, inputs.tables[0], inputs.training.X
            has_other_words = not {spelling(text) for text in source.names.positive or []} <= {"0", "1"}
            knows_no_words = has_other_words and not hasattr(model, "classes_")  # its own class 1 is then explained
            pos_label = None if knows_no_words else _positive(source, getattr(model, "classes_", [0, 1]), None)
        shared = {
            "sample_weight": table.get(source.weight),
            "pos_label": pos_label,
            "assume": assume,
            "max_rows": MOST_ROWS if max_rows is None else max_rows,
        }
        self.arguments = {name: shared | own for name, own in _group_arguments(source, table).items()}
        """For each attribute, the keyword arguments of `drivers`."""

    def tables(self) -> dict[str, pd.DataFrame]:
        return {
            attribute: self._joined([drivers(model, self.X, **own, task=self.task) for model in self.models.values()])
            for attribute, own in self.arguments.items()
        }

    def for_report(self, front: Front) -> tuple[Front, dict[str, pd.DataFrame]]:
        """The front with its drivers, and the same drivers as `tables` gives them."""
        if len(self.arguments) > 1:
            raise InputError(
                "A report holds the drivers of one attribute. Name it with --group, in place of --each or --policy."
            )
        ((attribute, arguments),) = self.arguments.items()
        explained = front.with_drivers(self.X, **arguments)
        found = [explained[front.index(point)].change.drivers for point in self.models.values()]
        return explained, {attribute: self._joined(found)}

    def _joined(self, tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
        """Each model's table side by side."""
        joined = pd.concat(dict(zip(self.models, tables)), axis=1, names=["model"])
        joined.attrs = tables[-1].attrs
        return joined


def _positive(source: LabelledFile, labels: Sequence[Label], default: Label | None) -> Label | None:
    if not source.names.positive:
        return default
    if len(source.names.positive) > 1:
        raise InputError("Drivers are of the score of one label. Give --positive once.")
    return label_named(source.names.positive[0], labels)


def _group_arguments(source: LabelledFile, table: pd.DataFrame) -> dict[str, Json]:
    """For each attribute and reference that was asked for, the arguments that form its groups."""
    attributes, grouping = source.attributes(table), source.grouping
    arguments: dict[str, Json] = {}
    for constraint in source.asked.constraints("mean_parity"):
        if constraint.within is not None:
            raise InputError(f"Drivers compare whole groups. For {constraint.within!r}, add it as a --group instead.")
        on = constraint.columns or tuple(attributes)
        name = Partition(on, None, ()).attribute
        if name in arguments and arguments[name]["reference"] != constraint.reference:
            name += f" against {constraint.reference or 'the largest group'}"
        arguments[name] = {
            "sensitive_features": Attributes({each: attributes[each] for each in on}, attributes.index),
            "reference": constraint.reference,
            "bins": {column: edges for column, edges in source.bins.items() if column in on},
            "min_group_size": grouping.min_group_size,
            "small_groups": grouping.small_groups,
            "unknown": grouping.unknown,
        }
    return arguments


def long_form(tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """One row for each attribute, model, group and feature."""
    parts = []
    for attribute, table in tables.items():
        long = table.melt(ignore_index=False, value_name="part").reset_index()
        parts.append(long.assign(attribute=attribute, reference=table.attrs["reference"], unit=table.attrs["unit"]))
    return pd.concat(parts)


def print_drivers(table: pd.DataFrame, attribute: str, top: int) -> None:
    """The `top` largest first, with each group's before and after side by side."""
    reference = table.attrs["reference"]
    say(f"Each feature's part in the difference from {reference}, by {attribute}, in {table.attrs['unit']}:")
    # A column is (model, group), or (model, class, group).
    compared = [column for column in table.columns if column[-1] != reference]
    groups = list(dict.fromkeys(column[1:] for column in compared))
    table = table[sorted(compared, key=lambda column: groups.index(column[1:]))]
    table = table.iloc[(-table.abs().max(axis=1)).argsort(kind="stable")]

    shown = top or len(table)
    lines = list(table.iloc[:shown].iterrows())
    if len(table) > shown:
        lines.append((f"({len(table) - shown:,} others)", table.iloc[shown:].sum()))
    lines.append(("total", table.sum()))
    header = ["feature"]
    for model, *group in table.columns:
        words = group if model == "model" else [*group, model]
        header.append(printable(" ".join(map(str, words))))
    rows = [[name, *(f"{part:+.3f}" for part in parts)] for name, parts in lines]
    print_table(header, rows, bold=len(lines) - 1)
