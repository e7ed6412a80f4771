"""What is asked for: the attributes and constraints of a policy file, or of the options that stand for one."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import pandas as pd

from fairfront.auditing.limit import Tolerance
from fairfront.cli.arguments import separated, tolerance_of
from fairfront.cli.options import Columns, Wanted
from fairfront.cli.table_files import find_all
from fairfront.core.attributes import UNNAMED, Attributes, Memberships, Probabilities
from fairfront.core.columns import spelling
from fairfront.core.constraints import Constraint
from fairfront.core.criteria import PARITY
from fairfront.engines.names import NamedAttributes, NamedColumns, attributes_in
from fairfront.errors import InputError, check_choice, listing
from fairfront.io.policy_file import read_policy_file, with_max_unknown
from fairfront.io.tables.reading import TableFile


class GroupColumns(NamedTuple):
    """An attribute that has one column for each group."""

    form: str
    """The name of its option: membership or probability."""
    columns: list[str]


class Asked:
    """The attributes and constraints, under a file's own names.

    An attribute is a column of labels, or is named by `--membership NAME=COLUMNS` or `--probability NAME=COLUMNS`.
    """

    def __init__(self, names: Columns, file: TableFile, needs_groups: bool = True) -> None:
        self._names, self._file = names, file
        policy = read_policy_file(names.policy).constraints
        has_others = bool(names.group or names.each or names.within or any(c.on or c.within for c in policy))
        self.forms = _forms(names, file, has_others)
        self.policy = [self._under_own_names(constraint) for constraint in policy]
        self.within = self._find([names.within])[0] if names.within else None
        self.each, self.joint = self._find(names.each), self._find(names.group)
        in_policy = [str(name) for constraint in self.policy for name in constraint.columns]
        strata = [str(name) for name in (self.within, *(each.within for each in self.policy)) if name]
        unmentioned = [name for name in self.forms if name not in (*self.each, *self.joint, *in_policy, *strata)]
        if self.policy or unmentioned == [UNNAMED]:
            self.joint += unmentioned
        else:
            self.each += unmentioned
        self.protected = list(dict.fromkeys([*self.each, *self.joint, *in_policy]))
        self.attribute_names = list(dict.fromkeys([*self.protected, *strata]))
        if needs_groups:
            self._check(idle=set(self.joint) - {*in_policy, *strata})
        self.references = self._references()

    @property
    def columns(self) -> list[str]:
        """Those of the file that the attributes are read from."""
        return self._columns_of(self.attribute_names)

    @property
    def protected_columns(self) -> list[str]:
        return self._columns_of(self.protected)

    @property
    def number_columns(self) -> list[str]:
        return self._columns_of(list(self.forms))

    @property
    def membership_columns(self) -> list[str]:
        return self._columns_of([name for name, own in self.forms.items() if own.form == "membership"])

    def _columns_of(self, attributes: Sequence[str]) -> list[str]:
        each = (self.forms[name].columns if name in self.forms else [name] for name in attributes)
        return list(dict.fromkeys(column for columns in each for column in columns))

    @property
    def named_attributes(self) -> NamedAttributes:
        named: NamedAttributes = {}
        for name in self.attribute_names:
            if name not in self.forms:
                named[name] = name
                continue
            form, columns = self.forms[name]
            is_membership = form == "membership"
            own = Memberships(columns, background=self._names.background) if is_membership else Probabilities(columns)
            named[name] = NamedColumns(own, columns)
        return named

    def attributes(self, table: pd.DataFrame) -> Attributes:
        return attributes_in(table, self.named_attributes)

    def constraints(self, default: str, wanted: Wanted | None = None) -> list[Constraint]:
        """`default` is the criterion that suits the labels, and `wanted` has any tolerance of the command line."""
        constraints = self.policy or [
            replace(attribute, criterion=criterion)
            for attribute in self._attributes_to_compare()
            for criterion in separated(self._names.constraints) or [default]
        ]
        if wanted and self._names.max_unknown is not None and any(each.has_tolerance for each in constraints):
            tolerance = tolerance_of(wanted, None)  # it will gate the others too, so they need the limit
            constraints = [each if each.has_tolerance else tolerance.on(each) for each in constraints]
        return with_max_unknown(constraints, self._names.max_unknown)

    def _attributes_to_compare(self) -> list[Constraint]:
        """One constraint for each, whose criterion is still to be set."""
        attributes = [Constraint(PARITY, on=name, reference=self.references.get(name)) for name in self.each]
        if self.joint and not (len(self.joint) == 1 and self.joint[0] in self.each):
            parts = [self.references[name] for name in self.joint if name in self.references]
            reference: str | list[str] | None = self.references.get(None)
            if len(parts) == len(self.joint):
                reference = parts if len(parts) > 1 else parts[0]
            attributes.append(Constraint(PARITY, on=self.joint if self.each else None, reference=reference))
        return [replace(attribute, within=self.within) for attribute in attributes]

    def _find(self, options: Sequence[str] | None) -> list[str]:
        """The attributes that an option names. It may be repeated, or hold several names."""
        by_spelling = {spelling(name): name for name in self.forms}
        parts = []
        for text in options or []:
            is_one_name = spelling(text) in by_spelling or spelling(text) in map(spelling, self._file.names)
            parts += [text] if is_one_name else text.split(",")
        columns = [part for part in parts if spelling(part) not in by_spelling]
        in_file = dict(zip(columns, self._file.find_each(columns)))
        return list(dict.fromkeys(in_file.get(part) or by_spelling[spelling(part)] for part in parts))

    def _under_own_names(self, constraint: Constraint) -> Constraint:
        on = self._find(list(map(str, constraint.columns)))
        within = None if constraint.within is None else self._find([str(constraint.within)])[0]
        return replace(constraint, on=on[0] if len(on) == 1 else on or None, within=within)

    def _check(self, idle: set[str]) -> None:
        """`idle` are the attributes that only an option names."""
        if not self.protected:
            raise InputError(
                "Name the groups: with --group, --each or the `on` of a --policy; with --membership for overlapping "
                "ones; or with --probability for uncertain ones."
            )
        if idle and self.policy and all(constraint.on for constraint in self.policy):
            raise InputError(f"No constraint of the policy is on {listing(sorted(idle))}. Add one, or leave it out.")
        groups = self._find(self._names.group)
        compared = [set(constraint.columns or self.protected) for constraint in self.policy]
        adds_attribute = bool(idle.intersection(groups))  # to the constraints that have no `on`
        if groups and self.policy and not adds_attribute and set(groups) not in compared:
            raise InputError(
                f"No constraint of the policy is on {' by '.join(map(repr, groups))}, as --group asks. "
                "Add one, or leave --group out."
            )
        for option in ("constraints", "each", "reference", "within"):
            if self.policy and getattr(self._names, option):
                raise InputError(f"--{option} clashes with --policy. State it in the file's [[constraint]] tables.")
        is_typed = "max_unknown" not in read_policy_file(self._names.policy).settings
        in_policy = {each.max_unknown for each in self.policy} - {None, self._names.max_unknown}
        if self._names.max_unknown is not None and is_typed and in_policy:
            raise InputError("--max-unknown clashes with the max_unknown of a constraint in the policy. Leave it out.")
        if self._names.background and not self.membership_columns:
            raise InputError("--background needs --membership: it is the rows that are in none of those groups.")

    def _references(self) -> dict[str | None, str]:
        """By attribute, or under None for the only intersection."""
        references: dict[str | None, str] = {}
        for text in self._names.reference or []:
            attribute, group = self._reference(text)
            if references.setdefault(attribute, group) != group:
                raise InputError("Each attribute can have one --reference.")
        names_part_of_joint = set(references) - {None, *self.each}
        if names_part_of_joint and not set(self.joint) <= set(references):
            raise InputError(f"Intersections need a --reference COLUMN=GROUP for each of {listing(self.joint)}.")
        return references

    def _reference(self, text: str) -> tuple[str | None, str]:
        """The attribute and the group of one `--reference`."""
        attribute, equals, group = text.partition("=")
        if equals and attribute.strip("<> ") and self.protected != [UNNAMED]:  # a group may be ">=40"
            (name,) = self._find([attribute])
            check_choice("group column in --reference", name, self.protected)
            return name, group
        if len(self.each) + bool(self.joint) > 1:
            raise InputError(f"Say which column the reference is of, as in --reference {self.each[0]}={text}.")
        attributes = self.each or self.joint
        return attributes[0] if len(attributes) == 1 else None, text


def _forms(names: Columns, file: TableFile, has_others: bool) -> dict[str, GroupColumns]:
    """Columns without a name form an attribute that is called after their option, or the only one."""
    options = {"membership": names.membership, "probability": names.probability}
    forms: dict[str, GroupColumns] = {}
    for option, texts in options.items():
        for text in texts or []:
            name, equals, columns = text.partition("=")
            if not equals or spelling(text.split(",")[0]) in map(spelling, file.names):  # a column may be "sex=F"
                name, columns = option, text
            own = forms.setdefault(name.strip(), GroupColumns(option, []))
            if own.form != option:
                raise InputError(f"{name!r} cannot be both a --membership and a --probability.")
            found = (file.find(column) for column in find_all(file, [columns]))
            own.columns.extend(column for column in dict.fromkeys(found) if column not in own.columns)
    if len(forms) == 1 and not has_others and set(forms) <= set(options):
        return {UNNAMED: forms.popitem()[1]}
    for name, own in forms.items():
        if spelling(name) in map(spelling, set(file.names) - set(own.columns)):
            raise InputError(
                f"{name!r} is a column of {file.path}, so it cannot also name an attribute. Give the attribute "
                f"another name, as in --{own.form} {name}_groups={','.join(own.columns)}."
            )
    return forms


def named_columns(names: Columns) -> list[str]:
    """The group columns as they were typed, to find a file's header by."""
    of_forms = [text.partition("=")[2] or text for text in [*(names.membership or []), *(names.probability or [])]]
    in_policy = [str(name) for each in read_policy_file(names.policy).constraints for name in each.columns]
    return [*(names.group or []), *(names.each or []), *of_forms, *in_policy]


def with_tolerance(constraints: list[Constraint], tolerance: Tolerance) -> list[Constraint]:
    """This tolerance in place of each one's own. With a favourable outcome, a ratio is of its rates in any case."""
    adds_parity = tolerance.min_ratio is not None and tolerance.favorable is not None
    others = replace(tolerance, min_ratio=None) if adds_parity else tolerance
    others.check_applies(constraints)
    gated = []
    for constraint in constraints:
        if not adds_parity or constraint.criterion == PARITY:
            gated.append(tolerance.on(constraint))
            continue
        own = others.on(replace(constraint, max_gap=None, min_ratio=None))
        gated.append(own if own.has_tolerance else replace(own, max_unknown=None))  # its parity's copy keeps that limit
        unlimited = replace(constraint, criterion=PARITY, max_gap=None, at_least=None, at_most=None)
        gated.append(replace(unlimited, min_ratio=tolerance.min_ratio))
    return list(dict.fromkeys(gated))
