"""The confirmed groups of a search, with their rules."""

from typing import Unpack

import pandas as pd

from fairfront.core.columns import as_table
from fairfront.core.types import FeaturesLike, Json
from fairfront.data.rows import as_features
from fairfront.data.schema import by_name
from fairfront.errors import InputError
from fairfront.presentation import found_views, html
from fairfront.presentation.frames import as_frame, as_text
from fairfront.presentation.names import FoundSection, PageOptions, PageWording


def named_table(X: FeaturesLike) -> pd.DataFrame:
    """The columns of an array are called "column 0", "column 1"..."""
    table = as_table(X if isinstance(X, pd.Series) else as_features(X), "X")
    return table.rename(columns=lambda name: f"column {name}" if isinstance(name, int) else name)


class FoundGroups(found_views.ShownGroups):
    """The groups that `find_groups` confirmed, in the order that they were found. It holds no individual's row.

    Example:
        >>> found = ff.find_groups(y, LogisticRegression().fit(X, y).predict(X), X)
        >>> found.members(X).shape == (len(X), len(found))
        True
    """

    def __len__(self) -> int:
        return len(self.confirmed.groups)

    @property
    def table(self) -> pd.DataFrame:
        """One row a group: its `rule`, `size` and `share`, its `rate` and the `others`', with their intervals."""
        return as_frame(found_views.table(self))

    def members(self, X: FeaturesLike) -> pd.DataFrame:
        """For any rows with the rules' columns, one column of booleans for each group, named by its rule."""
        groups, table = self.confirmed.groups, named_table(X)
        table = by_name(table, [own.name for group in groups for own in group.conditions], named=True)
        return pd.DataFrame({group.rule: group.members(table) for group in groups}, table.index)

    def finding(self) -> str:
        """The result in plain sentences."""
        return found_views.finding(self)

    def remarks(self) -> list[str]:
        """All that a reader of the numbers should be told."""
        return found_views.remarks(self)

    def to_dict(self) -> Json:
        """Everything, as JSON values."""
        return found_views.as_json(self)

    @property
    def section(self) -> FoundSection:
        """Its part of another report."""
        return found_views.section(self)

    def page(self, **wording: Unpack[PageOptions]) -> str:
        """The report, as HTML. It takes the title and metadata that `report` does."""
        if any(value for name, value in wording.items() if name not in ("title", "metadata")):
            raise InputError("A report of found groups takes a title and metadata, and no names.")
        return found_views.page(self, PageWording(**wording))

    def __repr__(self) -> str:
        shown = [as_text(found_views.table(self))] if len(self) else []
        return "\n".join([self.finding(), *shown, *self.remarks()])

    def _repr_html_(self) -> str:
        return html.notebook_view(self.finding(), [found_views.table(self)] if len(self) else [], self.remarks())
