"""What a reviewer needs in order to repeat a search."""

import hashlib
import platform
import sys
import zlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

import numpy as np
import pandas as pd

from fairfront.core.class_labels import NamesByColumn
from fairfront.core.findings import Statement, in_order
from fairfront.core.types import Json
from fairfront.data.checks.fingerprints import fingerprints
from fairfront.data.datasets import LazyRows
from fairfront.data.encoding import AsGiven, TableEncoder
from fairfront.data.roles import Roles
from fairfront.data.rows import CodedRows, is_table, is_text
from fairfront.data.schema import Schema
from fairfront.data.text import Embedder, Tokens
from fairfront.errors import InputError
from fairfront.front.change import MOST_PROBED_COLUMNS
from fairfront.front.proxies import feature_proxies
from fairfront.front.search import Search
from fairfront.front.seen_rows import marks_of
from fairfront.models.base import Reader
from fairfront.models.pipelines import first_reader
from fairfront.version import __version__

_LIBRARIES = [
    "numpy",
    "scipy",
    "pandas",
    "sklearn",
    "lightgbm",
    "xgboost",
    "catboost",
    "statsmodels",
    "torch",
    "sentence_transformers",
]
_HASHED_ROWS = 64
"""Of each role's features. They are enough to tell two tables apart."""


@dataclass(frozen=True, eq=False)
class SearchRecord:
    """One run of one method."""

    method: str
    settings: Json
    columns: dict[str, str]
    """How each column was read."""
    versions: dict[str, str]
    created: str
    unused: tuple[str, ...] = ()
    """The columns that no model reads."""
    proxies: Json = field(default_factory=dict)
    """The `feature_proxies` of the validation rows."""

    @classmethod
    def of(cls, search: Search, roles: Roles, seed: int) -> "SearchRecord":
        columns, unused = _describe_columns(first_reader(search.predictor.reader), roles)
        if "training" not in roles.given_rows:  # each model reads its own, and none is corrected
            columns, unused = dict.fromkeys(columns, "passed to each model that reads it"), []
        for name, why in roles.kept.items():
            if str(name) in columns and str(name) not in unused:
                columns[str(name)] += f"; kept as you asked, although {why}"
        versions = {"fairfront": __version__, "python": platform.python_version()}
        versions |= {name: str(sys.modules[name].__version__) for name in _LIBRARIES if name in sys.modules}
        created = datetime.now(UTC).isoformat(timespec="seconds")
        settings = search.settings | {"random_state": seed}
        proxies = feature_proxies(roles.validation, unused)
        return cls(search.method, settings, columns, versions, created, tuple(unused), proxies)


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
    stated: list[str] = field(default_factory=list)
    """The statements that the user made with `assume=`."""
    assumed: list[str] = field(default_factory=list)
    """The other statements that a certificate rests on, which the rows cannot prove."""
    file_reading: Json = field(default_factory=dict)
    """For a front that was made from files, what was stated and found of how they are read."""
    grouping: Json = field(default_factory=dict)
    """As in `Roles`. It is empty for a front of format version 1 or 2."""
    rounds: list[Json] = field(default_factory=list)
    """Each earlier holdout: its `rows`, its `checksum`, the tolerances `tried` on it, and the point `chosen`."""
    seen: list[Json] = field(default_factory=list)
    """The `marks_of` every set of rows that the front has used."""
    tails: list[Json] = field(default_factory=list)
    """The heaviest rows and clusters that fitted and steered, which a new holdout may lack."""
    class_names: NamesByColumn = field(default_factory=dict)
    """As in `Roles`."""

    @classmethod
    def of(cls, search: SearchRecord, roles: Roles, notes: list[str], schema: Schema | None) -> "Record":
        each = {"training": roles.training, "validation": roles.validation, "holdout": roles.holdout}
        if "training" not in roles.given_rows:
            del each["training"]
        sizes = {role: [*map(int, rows.groups.sizes()), len(rows)] for role, rows in each.items()}
        stated, assumed = in_order(roles.stated), in_order(roles.assumed)
        record = cls(sizes, _checksums(roles), notes, [search], roles.label, stated, assumed)
        tails = [tail.record() for tail in roles.tails]
        seen = marks_of(each, schema)
        return replace(record, grouping=roles.grouping, seen=seen, tails=tails, class_names=roles.class_names)

    def __add__(self, other: "Record") -> "Record":
        differ = {name for name, checksum in self.checksums.items() if other.checksums.get(name, checksum) != checksum}
        if "columns" in differ:
            raise InputError("Fronts can be added only if they were made from the same columns.")
        if differ or self.rows != other.rows:
            raise InputError(
                "Fronts can be added only with the same validation and holdout rows, and training rows. To compare "
                "models from any others, pass each point.model to front_of."
            )
        notes = list(dict.fromkeys(self.notes + other.notes))
        searches = list(dict.fromkeys(self.searches + other.searches))
        stated = in_order(map(Statement, self.stated + other.stated))
        return Record(
            rows=self.rows,
            checksums=self.checksums | other.checksums,
            notes=notes,
            searches=searches,
            label=self.label or other.label,
            stated=stated,
            assumed=in_order(Statement(name) for name in self.assumed + other.assumed if name not in stated),
            file_reading=other.file_reading | self.file_reading,
            grouping=self.grouping or other.grouping,
            rounds=_joined_rounds([*self.rounds, *other.rounds]),
            seen=max(self.seen, other.seen, key=len),
            tails=self.tails or other.tails,
            class_names=self.class_names or other.class_names,
        )

    @property
    def columns(self) -> dict[str, str]:
        """How each column was read: by each method, where they differ."""
        readings: dict[str, dict[str, list[str]]] = {}
        for search in self.searches:
            for name, how in search.columns.items():
                readings.setdefault(name, {}).setdefault(how, []).append(search.method)
        described = {}
        for name, ways in readings.items():
            by_method = [f"{how} ({', '.join(methods)})" for how, methods in ways.items()]
            described[name] = "; ".join(by_method if len(ways) > 1 else ways)
        return described

    @property
    def settings(self) -> dict[str, Json]:
        """By method. A method's later runs are numbered."""
        return {name: search.settings for search, name in method_names(self.searches).items()}

    @property
    def versions(self) -> dict[str, str]:
        return {name: version for search in self.searches for name, version in search.versions.items()}


def _joined_rounds(rounds: Sequence[Json]) -> list[Json]:
    """One for each holdout, with all that any of the fronts tried on it, and the first choice that was made."""
    joined: dict[object, Json] = {}
    for each in rounds:
        own = joined.setdefault((each["checksum"], each["rows"]), each)
        if own != each:
            chosen = each["chosen"] if own["chosen"] is None else own["chosen"]
            joined[each["checksum"], each["rows"]] = own | {"tried": own["tried"] + each["tried"], "chosen": chosen}
    return list(joined.values())


def method_names(searches: Sequence[SearchRecord]) -> dict[SearchRecord, str]:
    """A method's later runs are numbered."""
    runs: Counter[str] = Counter()
    names = {}
    for search in searches:
        runs[search.method] += 1
        names[search] = search.method if runs[search.method] == 1 else f"{search.method} ({runs[search.method]})"
    return names


def _describe_columns(reader: Reader, roles: Roles) -> tuple[dict[str, str], list[str]]:
    """How each column is read, and those that are not."""
    X = roles.training.X
    if isinstance(reader, TableEncoder):
        described = {str(column.name): column.describe() for column in reader.schema.columns}
        used = {str(column.name) for column in reader.schema.used}
        return described, [name for name in described if name not in used]
    if isinstance(reader, Embedder | Tokens):
        how = f"embedded by {reader.encoder}" if isinstance(reader, Embedder) else "tokenised"
        return {str(reader.column or "text"): f"text, {how}"}, []
    if not (isinstance(X, pd.DataFrame) and isinstance(reader, AsGiven)):
        return {"X": f"passed to the model as given, with the shape {tuple(X.shape)}"}, []
    described, unused = {}, []
    for name, dtype in X.dtypes.items():
        described[str(name)] = f"{dtype}, passed to the model as given"
        if name not in (reader.names or ()):
            described[str(name)] = "not used: the model does not read it"
            unused.append(str(name))
        elif name in roles.off_limits:
            described[str(name)] += f"; no correction is fitted to it, as {roles.off_limits[name]}"
    return described, unused


def _checksums(roles: Roles) -> dict[str, str]:
    """Of all that is judged on, of the training labels, and of a sample of every role's features."""
    judged = []
    for rows in (roles.validation, roles.holdout):
        judged += [rows.y, rows.groups.pattern, rows.weights]
    parts = {"labels": judged, "training": [roles.training.y, roles.training.groups.pattern]}
    X = roles.training.X
    if is_table(X) or is_text(X):
        parts["columns"] = [np.array(sorted(map(str, pd.DataFrame(X[:1]).columns)))]
        parts["features"] = [
            _hashes(pd.DataFrame(rows.sample(_HASHED_ROWS).X))
            for rows in (roles.training, roles.validation, roles.holdout)
        ]
    return {name: _digest(arrays) for name, arrays in parts.items()} | {"holdout": holdout_checksum(roles.holdout)}


def holdout_checksum(rows: CodedRows) -> str:
    """Of the rows' features, in whichever order they come. A dataset has only its labels to show."""
    if isinstance(rows.X, LazyRows):
        return _digest([rows.y])
    return _digest([fingerprints(rows.X).sum(keepdims=True)])


def _digest(arrays: list[np.ndarray]) -> str:
    return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()[:16]


def _hashes(table: pd.DataFrame) -> np.ndarray:
    """One for each column, whichever width the numbers have, and whether words are text or categories."""
    hashes = []
    for name in sorted(table.columns, key=str)[:MOST_PROBED_COLUMNS]:
        column = table[name]
        if column.dtype.kind in "biuf":
            cells = column.to_numpy(np.float32, na_value=np.nan)
        else:
            cells = column.to_numpy(str, na_value="")
        hashes.append(zlib.crc32(np.array(cells.tolist()).tobytes()))
    return np.array(hashes)
