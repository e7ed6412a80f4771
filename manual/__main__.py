"""`python -m manual FOLDER`: gather the pages, run their examples, and hand them to Sphinx."""

import re
import shutil
import sys
import tempfile
from pathlib import Path

from sphinx.cmd.build import build_main

from fairfront.cli import app
from manual import examples, reference

ROOT = Path(__file__).parents[1]
CONTENTS = {
    "Start": "installation tutorial",
    "Guides": "guides/lending guides/hiring guides/clinical-risk guides/insurance guides/moderation guides/research "
    "guides/monitoring examples",
    "Asking for fairness": "criteria policies floors finding-groups tasks guarantee report",
    "Finding models": "repair explaining training own-loop heads large storage",
    "Data and commands": "engines command-line inputs files checks columns from-fairlearn",
    "Reference": "reference/index reference/commands",
    "The project": "benchmarks cpt-study architecture format changelog licence",
}
_LINKS_FROM_ROOT = {
    r"\]\(docs/": "](",
    r"\]\(CHANGELOG": "](changelog",
    r"\]\(LICENSE\)": "](licence.md)",
    r"\]\(examples[^)]*\)": "](examples.md)",
}


def _from_root(name):
    """A page of the repository's root, with its links as they are from docs/."""
    text = (ROOT / name).read_text(encoding="utf-8")
    for link, moved in _LINKS_FROM_ROOT.items():
        text = re.sub(link, moved, text)
    return text


def _example(path):
    return f"## {path.name}\n\n```python\n{path.read_text(encoding='utf-8')}```\n"


def _contents(caption, pages):
    return "\n".join(["", "```{toctree}", f":caption: {caption}", ":hidden:", *pages.split(), "```", ""])


def gather(source):
    shutil.copytree(ROOT / "docs", source, dirs_exist_ok=True)
    pages = reference.pages() | {
        "index.md": _from_root("README.md") + "".join(_contents(*each) for each in CONTENTS.items()),
        "changelog.md": _from_root("CHANGELOG.md"),
        "licence.md": f"# Licence\n\n{_from_root('LICENSE')}",
        "examples.md": "\n".join(["# Examples\n", *map(_example, sorted(ROOT.glob("examples/*.py")))]),
        "reference/commands.md": re.sub(r"(?s)^# .*?(?=\*\*Commands)", "# Commands\n\n", app.generate_docs()),
    }
    for name, text in pages.items():
        (source / name).parent.mkdir(parents=True, exist_ok=True)
        (source / name).write_text(text, encoding="utf-8")
    for name in examples.PAGES:
        print(f"Running the examples of {name}", flush=True)
        page = source / ("index.md" if name == "README.md" else name.removeprefix("docs/"))
        page.write_text(examples.with_results(page, source, examples.PAGES[name]), encoding="utf-8")


if __name__ == "__main__":
    site = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "source")
        gather(source)
        options = [
            "--conf-dir",
            ROOT / "manual",
            "--doctree-dir",
            Path(folder, "trees"),
            "--fail-on-warning",
            "--quiet",
        ]
        status = build_main(list(map(str, [source, site, *options])))
        shutil.copytree(source / examples.REPORTS, site / examples.REPORTS, dirs_exist_ok=True)
    sys.exit(status)
