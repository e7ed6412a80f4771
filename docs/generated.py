"""MkDocs hooks for the pages that are made from the repository: its README, examples and public names."""

import json
import re
from pathlib import Path

import griffe
from mkdocs.structure.files import File

import fairfront
from fairfront.cli import app

ROOT = Path(__file__).parents[1]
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
    "Steering": "__call__ validate figures state_dict load_state_dict trainer callback",
}


class Doctests(griffe.Extension):
    """Only a section headed `Examples` is set as code."""

    def on_instance(self, *, obj, **_):
        if obj.docstring:
            obj.docstring.value = re.sub(r"(?m)^Example:$", "Examples:", obj.docstring.value)


def _entry(name):
    """A class that users do not make themselves has no `Args`, and its constructor is not shown."""
    item = getattr(fairfront, name)
    options = {"merge_init_into_class": "Args:" in item.__doc__}
    if name in MEMBERS:
        options["members"] = MEMBERS[name].split()
        options["inherited_members"] = options["members"]
    return f"::: {item.__module__}.{name}\n    options: {json.dumps(options)}"


def _reference(name):
    """`Audit` and `audit` need two files, even where the file system ignores case."""
    return f"reference/{'classes' if name[0].isupper() else 'functions'}/{name}.md"


def _from_root(name):
    """A page of the repository's root, with its links as they are from docs/."""
    text = (ROOT / name).read_text(encoding="utf-8").replace("](docs/", "](").replace("](CHANGELOG", "](changelog")
    return re.sub(r"\]\(examples[^)]*\)", "](examples.md)", text)


def _example(path):
    return f"## {path.name}\n\n```python\n{path.read_text(encoding='utf-8')}```\n"


def on_config(config):
    config.nav.append(
        {"Reference": [*({name: _reference(name)} for name in NAMES), {"Commands": "reference/commands.md"}]}
    )


def on_files(files, config):
    pages = {
        "index.md": _from_root("README.md"),
        "changelog.md": _from_root("CHANGELOG.md"),
        "LICENSE": (ROOT / "LICENSE").read_text(encoding="utf-8"),
        "examples.md": "\n".join(["# Examples\n", *map(_example, sorted(ROOT.glob("examples/*.py")))]),
        "reference/commands.md": app.generate_docs(),
    }
    pages |= {_reference(name): _entry(name) for name in NAMES}
    for path, content in pages.items():
        files.append(File.generated(config, path, content=content))
