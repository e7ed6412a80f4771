"""The pages of the public names, on which every argument is described.

A docstring may leave an argument to another function's, with "As in `repair`", or by `SHARES_WITH`. Here that
description is copied in, so that each is written once and is read where it is listed.
"""

import inspect
import re
import textwrap
from functools import cache
from itertools import groupby
from operator import attrgetter, itemgetter

import fairfront

NAMES = sorted((name for name in fairfront.__all__ if name != "__version__"), key=lambda name: (name < "a", name))
# These classes also have members that only the package uses.
MEMBERS = {
    "Audit": "by_group overall gap ratio lowest highest impact_ratios passed trend calibration accuracy rows groups "
    "jigsaw_score undefined breach finding remarks to_dict metrics plus save plot page",
    "Constraint": "",
    "FoundGroups": "table members finding remarks to_dict page",
    "Rate": "",
    "Front": "select selected verdict table constraints notes finding with_holdout with_drivers hypervolume plot "
    "to_dict save page",
    "HeadFronts": "select selected with_holdout save",
    "HeadPoints": "model table predict export",
    "Memberships": "",
    "Point": "predict predict_proba decision_function encode model export verify classes threshold explain swaps "
    "reasons contributions proxies "
    "method trivial validation_gap",
    "Probabilities": "",
    "ToleranceNotMet": "retry",
    "Steering": "__call__ validate figures state_dict load_state_dict trainer callback",
}
SHARES_WITH = {
    "train": ["repair"],
    "influence": ["repair"],
    "front_of": ["repair"],
    "repair_heads": ["repair"],
    "FairClassifier": ["train"],
    "FairRegressor": ["FairClassifier"],
    "FairClassifier.fit": ["train"],
    "FairRegressor.fit": ["train"],
    "HeadPoints.predict": ["Point.predict"],
    "HeadFronts.select": ["Front.select"],
    "HeadFronts.save": ["Front.save"],
    "Point.predict_proba": ["Point.predict"],
    "Point.decision_function": ["Point.predict"],
    "Point.contributions": ["Point.reasons"],
    "Audit.highest": ["Audit.lowest"],
    "AuditComparison.plus": ["Audit.plus"],
    "AuditComparison.save": ["Audit.save"],
}
USUAL = {
    "X": "The rows' features, with the columns that the model was fitted on.",
    "offset": "Each row's offset on the link's scale, for a model that was fitted with one.",
    "ax": "The Matplotlib axes to draw on. By default, new ones.",
    "wording": "The title, names and metadata that `report` takes.",
}
"""These mean the same in every method that does not say otherwise."""
_SECTION = re.compile(r"(?ms)^Args:\n(.*?)(?=^\S|\Z)")
_POINTER = re.compile(r".*\b[Aa]s in `(?:ff\.)?([\w.]+)`\.$")


def _page(name):
    item = getattr(fairfront, name)
    if not inspect.isclass(item):
        return f".. autofunction:: fairfront.{name}"
    # A class that users do not make themselves has no `Args`, and its constructor is not shown.
    signature = "" if "Args:" in item.__doc__ else "()"
    members = ", ".join(members_of(name))
    return f".. autoclass:: fairfront.{name}{signature}" + (f"\n   :members: {members}" if members else "")


def members_of(name):
    item = getattr(fairfront, name)
    if name in MEMBERS:
        return MEMBERS[name].split()
    owners = [own for own in item.__mro__ if own.__module__.startswith("fairfront")]
    return [key for own in owners for key, value in vars(own).items() if key[0] != "_" and _is_described(value)]


def _is_described(value):
    return (inspect.isfunction(value) or isinstance(value, property)) and value.__doc__


def pages():
    """`Audit` and `audit` need two files, even where the file system ignores case."""
    files = {name: f"{'classes' if name[0].isupper() else 'functions'}/{name}" for name in NAMES}
    contents = "\n".join(["# Functions and classes", "", "```{toctree}", ":maxdepth: 1", *files.values(), "```", ""])
    each = {f"reference/{file}.rst": f"{name}\n{'=' * len(name)}\n\n{_page(name)}\n" for name, file in files.items()}
    return each | {"reference/index.md": contents}


@cache
def descriptions(name):
    """Return what is said of each argument of a public name, such as `Front.select`. It is None where nothing is."""
    item = attrgetter(name)(fairfront)
    own = {}
    section = _SECTION.search(inspect.getdoc(item) or "")
    for entry in re.split(r"\n(?=\S)", textwrap.dedent(section[1]).strip()) if section else []:
        arguments, text = entry.split(": ", 1)
        own |= dict.fromkeys(arguments.replace("*", "").split(", "), " ".join(text.split()))

    def said(argument):
        pointer = _POINTER.match(own.get(argument, ""))
        if argument in own and not pointer:
            return own[argument]
        sources = [_full_name(pointer[1], name)] if pointer else SHARES_WITH.get(name, [])
        found = (descriptions(source).get(argument) for source in sources)
        return next(filter(None, found), own.get(argument) or USUAL.get(argument))

    return {argument: said(argument) for argument in inspect.signature(item).parameters if argument != "self"}


def _full_name(pointed_at, name):
    """A method may point at another of its own class."""
    return pointed_at if pointed_at.split(".")[0] in NAMES else f"{name.split('.')[0]}.{pointed_at}"


def with_every_argument(app, kind, name, item, options, lines):
    """Sphinx's hook. Neighbours with one description share an entry."""
    text = "\n".join(lines)
    if kind not in ("function", "method") and "Args:" not in text:
        return
    entries = []
    for description, group in groupby(descriptions(name.removeprefix("fairfront.")).items(), key=itemgetter(1)):
        entries.append(f"    {', '.join(argument for argument, _ in group)}: {description}")
    if entries:
        section = "\n".join(["Args:", *entries, "", ""])
        start, end = _place_of_arguments(text)
        lines[:] = f"{text[:start].rstrip()}\n\n{section}{text[end:]}".splitlines()


def _place_of_arguments(text):
    if section := _SECTION.search(text):
        return section.span()
    later = re.search(r"(?m)^(Returns|Raises|Example):$|\Z", text)
    return later.start(), later.start()
