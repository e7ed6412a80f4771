"""Names for the types that cross every layer."""

from collections.abc import Hashable
from typing import Any, TypeAlias

Label: TypeAlias = bool | int | float | str
"""One of the user's own values, such as a class or a group, as a plain Python scalar."""

ColumnName: TypeAlias = Hashable

# What users pass. Each is a foreign object, which one function reads into a type of ours.
ColumnLike: TypeAlias = Any
"""One value for each row: a list, an array, a tensor, or a pandas, Polars or Arrow column. `as_column` reads it."""
TableLike: TypeAlias = Any
"""One or more columns, in any container that `as_table` reads."""
GroupsLike: TypeAlias = Any
"""`sensitive_features`: a column, a table, `Memberships`, `Probabilities`, or a dict of those. `Attributes.read`
reads it."""
FeaturesLike: TypeAlias = Any
"""A table, an array, a sparse matrix, texts or a torch dataset. `as_features` reads it."""
UserModel: TypeAlias = Any
"""A model of another library, or a function. An adapter reads it."""
DeviceLike: TypeAlias = Any
"""A torch device, its name or its number, or None to let `pick_device` choose."""

Json: TypeAlias = dict[str, Any]
"""A plain record, on its way to or from a file."""
