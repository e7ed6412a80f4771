"""The oracle's groups: which rows each cell of a rule holds, and which cells are compared."""

from dataclasses import dataclass, field, replace
from itertools import pairwise, product

import numpy as np
import pandas as pd

from tests.suites.mixture import Chances, Labels, Members

SMALL = "(small groups)"
BACKGROUND = "(background)"


@dataclass(eq=False)
class Cell:
    """One group inside one stratum.

    Attributes:
        group: The group's name.
        member: Each row's indicator or chance of being in the cell. Shape (rows,).
        stratum: The stratum's name, or None.
        peers: With chances, the rows that a slope is fitted on: those that share the cell's other attributes.
        rivals: For a slope estimate, the other chances that it is fitted beside. Otherwise None.
    """

    group: str
    member: np.ndarray
    stratum: str | None = None
    peers: np.ndarray | None = None
    rivals: list | None = None

    @property
    def is_slope(self):
        return self.rivals is not None

    @property
    def name(self):
        name = self.group
        if self.stratum is not None:
            name = f"{name} in {self.stratum}"
        if self.is_slope:
            name = f"{name} (slope)"
        return name


@dataclass
class Grouping:
    """A rule's cells, those that were left out for their size, and whether each row has a group."""

    cells: list
    has_group: np.ndarray
    reference: str | None
    left_out: list = field(default_factory=list)

    def families(self):
        """Return the lists of cells that are compared with each other: one stratum, estimated in one way."""
        families = {}
        for cell in self.cells:
            families.setdefault((cell.stratum, cell.is_slope), []).append(cell)
        return list(families.values())

    def is_comparable(self, family):
        groups = [cell.group for cell in family]
        return len(groups) > 1 and (self.reference is None or self.reference in groups)

    def pairs(self):
        """Return each pair of cells that is compared, once. A reference comes second."""
        pairs = []
        for family in self.families():
            for first, second in product(family, family):
                if self.reference is None:
                    is_compared = first.group < second.group
                else:
                    is_compared = second.group == self.reference and first is not second
                if is_compared:
                    pairs.append((first, second))
        return pairs


def form_groups(mixture, rule, table):
    cells, has_group = _intersect(mixture, rule.on, table)
    reference = None
    if rule.reference is not None:
        reference = " & ".join(map(str, rule.reference))
    grouping = Grouping(cells, has_group, reference)

    least_size = mixture.options.get("min_group_size", 0)
    if least_size < 1:
        least_size = least_size * len(table)
    drops = mixture.options.get("small_groups") == "drop"
    overlap = Members in mixture.forms(rule)
    grouping.cells, grouping.left_out = _set_small_apart(cells, least_size, drops, overlap)

    if rule.within is not None:
        strata = table[rule.within]
        grouping.has_group = has_group & strata.notna().to_numpy()
        groups, grouping.cells = grouping.cells, []
        for stratum in strata.dropna().unique():
            inside = _inside(groups, stratum, (strata == stratum).to_numpy())
            kept, _ = _set_small_apart(inside, least_size, drops, overlap)
            if len(kept) > 1 or not drops:
                grouping.cells += kept

    if Chances in mixture.forms(rule):
        grouping.cells += [_slope_of(cell, grouping.cells) for cell in grouping.cells]
    return grouping


def _intersect(mixture, names, table):
    """Return a cell for each combination of the attributes' groups that has rows, and which rows are in one."""
    groups_by_attribute = []
    has_group = np.ones(len(table), dtype=bool)
    for name in names:
        form = mixture.attributes[name]
        read_groups = {Labels: _labels, Members: _memberships, Chances: _probabilities}[type(form)]
        groups, is_known = read_groups(table, name, form, mixture.options)
        groups_by_attribute.append([(form, group, member) for group, member in groups.items()])
        has_group &= is_known

    cells = []
    for combination in product(*groups_by_attribute):
        cell = Cell(" & ".join(group for _, group, _ in combination), has_group * 1.0, peers=has_group)
        for form, _, member in combination:
            cell.member = cell.member * member
            if not isinstance(form, Chances):
                cell.peers = cell.peers & member
        if cell.member.any():
            cells.append(cell)
    return cells, has_group


def _known(columns, options):
    return columns.mask(columns.isin(options.get("unknown", [])))


def _labels(table, name, form, options):
    values = _known(table[name], options)
    if name in options.get("bins", {}):
        edges = options["bins"][name]
        between = [f"{low} to under {high}" for low, high in pairwise(edges)]
        names = [f"under {edges[0]}", *between, f"{edges[-1]} and over"]
        values = pd.cut(values, [-np.inf, *edges, np.inf], right=False, labels=names)
    groups = {}
    for group in values.dropna().unique():
        words = group
        if not isinstance(group, str):
            words = str(int(group))
        groups[words] = (values == group).to_numpy()
    return groups, values.notna().to_numpy()


def _memberships(table, name, form, options):
    shares = _known(table[list(form.columns)], options)
    is_member = shares >= form.threshold
    groups = {column: is_member[column].to_numpy() for column in form.columns}
    if form.background:
        groups[BACKGROUND] = (~is_member.any(axis=1) & shares.notna().all(axis=1)).to_numpy()
    return groups, np.any(list(groups.values()), axis=0)


def _probabilities(table, name, form, options):
    chances = _known(table[list(form.columns)], options)
    is_known = chances.notna().all(axis=1) | np.isclose(chances.sum(axis=1), 1, atol=0.01)
    return {column: chances[column].fillna(0).to_numpy() for column in form.columns}, is_known.to_numpy()


def _inside(cells, stratum, is_inside):
    inside = [
        replace(cell, stratum=stratum, member=cell.member * is_inside, peers=cell.peers & is_inside) for cell in cells
    ]
    return [cell for cell in inside if cell.member.any()]


def _set_small_apart(cells, least_size, drops, overlap):
    """Return the cells that are compared, and those that are left out."""
    small = [cell for cell in cells if cell.member.sum() < least_size or cell.group == SMALL]
    large = [cell for cell in cells if cell not in small]
    if drops or not small:
        return large, small
    member = np.sum([cell.member for cell in small], axis=0)
    if overlap:
        member = np.minimum(member, 1)
    return [*large, replace(small[0], group=SMALL, member=member)], []


def _slope_of(cell, cells):
    rivals = [other.member for other in cells if other is not cell and np.array_equal(other.peers, cell.peers)]
    rest = cell.peers - cell.member - np.sum(rivals, axis=0)
    if rest.max() > 1e-6:
        rivals.append(rest)
    return replace(cell, rivals=rivals)
