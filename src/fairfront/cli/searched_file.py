"""The work of `fairfront find-groups`: from a file to the arguments of the library's call, and back."""

import re
from pathlib import Path
from typing import Any

import pandas as pd

from fairfront.api.find_groups import find_groups
from fairfront.cli.audited_file import decisions_named
from fairfront.cli.labelled_file import LabelledFile
from fairfront.cli.options import Columns, FileOptions
from fairfront.cli.table_files import find_all
from fairfront.errors import InputError
from fairfront.io.tables.values import LABEL, NUMBER
from fairfront.results.found_groups import FoundGroups


class SearchedFile:
    def __init__(self, path: Path, names: Columns, reading: FileOptions, prediction: str) -> None:
        self._source = source = LabelledFile(path, names, reading, [prediction], needs_groups=False)
        self._prediction = source.file.find(prediction)
        roles = [source.label, source.weight, source.cluster]
        if self._prediction in roles:
            raise InputError(f"The --prediction column {self._prediction!r} cannot have another role too.")
        unread = {*find_all(source.file, names.drop), *source.file.twins} - {*roles, self._prediction}
        read = [name for name in source.file.names if name not in unread]
        self._features = [name for name in read if name not in (*roles, self._prediction)]

        reader = source.interpreter()
        reader.kinds[self._prediction] = NUMBER if names.task == "regression" else LABEL
        if source.label and names.task != "regression":
            reader.spellings[self._prediction] = reader.spellings[source.label]
        self._cells = pd.concat(source.chunks(source.file, source.file.names))
        self._table = reader(self._cells[read])
        self.notes = [*source.file.notes, *reader.notes()]

    def search(self, positive_decisions: list[str] | None, **options: Any) -> FoundGroups:
        source, table, names = self._source, self._table, self._source.names
        decisions = table[self._prediction]
        if names.min_group_size is not None:
            options["min_group_size"] = int(names.min_group_size)
        return find_groups(
            table.get(source.label),
            decisions,
            table[self._features],
            task=names.task,
            pos_label=source.pos_label(table.get(source.label, decisions)),
            positive_decisions=decisions_named(positive_decisions, decisions),
            label_threshold=names.label_threshold,
            sample_weight=table.get(source.weight),
            clusters=False if names.independent else table.get(source.cluster),
            **options,
        )

    def check_room_for_members(self) -> None:
        if taken := [name for name in self._cells if re.fullmatch(r"found_\d+", name)]:
            raise InputError(f"The file already has a column {taken[0]!r}, as --out would write. Rename it.")

    def with_members(self, found: FoundGroups) -> pd.DataFrame:
        """The file's own cells, and a column for each group."""
        members = found.members(self._table).astype(int)
        members.columns = pd.Index([f"found_{place + 1}" for place in range(len(found))])
        return self._cells.join(members)
