"""What a reviewer needs in order to repeat a search."""

from dataclasses import dataclass
from typing import Any

from fairfront.errors import InputError


@dataclass(frozen=True, eq=False)
class SearchRecord:
    """One run of one method."""

    method: str
    settings: dict[str, Any]
    columns: dict[str, str]
    """How each column was read."""
    versions: dict[str, str]
    created: str


@dataclass(frozen=True)
class Record:
    rows: dict[str, list[int]]
    """For each role, the rows in each group and then in all."""
    checksums: dict[str, str]
    """Of the rows' labels, groups and weights, and of their features."""
    notes: list[str]
    searches: list[SearchRecord]
    label: str | None = None
    """The name of the labels' column."""

    def __add__(self, other: "Record") -> "Record":
        differ = {name for name, checksum in self.checksums.items() if other.checksums.get(name, checksum) != checksum}
        if "columns" in differ:
            raise InputError("Fronts can be added only if they were made from the same columns.")
        if differ or self.rows != other.rows:
            raise InputError("Fronts can be added only with the same validation and holdout rows, and training rows.")
        notes = list(dict.fromkeys(self.notes + other.notes))
        searches = list(dict.fromkeys(self.searches + other.searches))
        return Record(self.rows, self.checksums | other.checksums, notes, searches, self.label or other.label)

    @property
    def columns(self) -> dict[str, str]:
        """How each column was read: by each method, where they differ."""
        readings: dict[str, dict[str, list[str]]] = {}
        for search in self.searches:
            for name, how in search.columns.items():
                readings.setdefault(name, {}).setdefault(how, []).append(search.method)
        return {
            name: "; ".join(f"{how} ({', '.join(methods)})" if len(ways) > 1 else how for how, methods in ways.items())
            for name, ways in readings.items()
        }

    @property
    def settings(self) -> dict[str, dict[str, Any]]:
        """By method. A method's later runs are numbered."""
        runs: dict[str, dict[str, Any]] = {}
        for place, search in enumerate(self.searches):
            earlier = sum(other.method == search.method for other in self.searches[:place])
            runs[f"{search.method} ({earlier + 1})" if earlier else search.method] = search.settings
        return runs

    @property
    def versions(self) -> dict[str, str]:
        return {name: version for search in self.searches for name, version in search.versions.items()}
