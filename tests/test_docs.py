"""The README's examples, the docstrings' and examples/ all run."""

import doctest
import inspect
import re
import runpy
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from sklearn.linear_model import LogisticRegression

import fairfront as ff
from fairfront.io.policy_file import read_policy_file
from manual import examples, reference
from tests.support import table, three

ROOT = Path(__file__).parents[1]


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["example"])


@pytest.mark.parametrize("page", examples.PAGES)
def test_a_page_can_be_followed(page):
    """Its Python, its files and its commands, in order."""
    _, printed, (*_, names) = zip(*examples.run((ROOT / page).read_text(), examples.PAGES[page]))
    pyplot.close("all")
    assert any(printed) if examples.PAGES[page] else "<Point" in "".join(printed)
    if "policy" in names and Path("policy.toml").exists():
        assert read_policy_file(Path("policy.toml"))[0] == names["policy"]


@pytest.mark.parametrize("name", reference.NAMES)
def test_every_argument_is_described(name):
    item = getattr(ff, name)
    called = [name] if inspect.isfunction(item) or "Args:" in item.__doc__ else []
    if inspect.isclass(item):
        called += [
            f"{name}.{key}" for key in reference.members_of(name) if inspect.isfunction(getattr(item, key, None))
        ]
    for each in called:
        assert [key for key, text in reference.descriptions(each).items() if not text or text[:5] == "As in"] == []


@pytest.mark.parametrize(
    ("example", "writes"),
    [
        ("credit_lightgbm", "credit-front/report.html"),
        ("credit_policy", "policy-front/report.html"),
        ("hiring_audit", "hiring-audit.html"),
        ("toxicity", "toxicity-front/report.html"),
        ("own_network", "own-network.png"),
    ],
)
@pytest.mark.slow
def test_an_example_runs(example, writes):
    runpy.run_path(str(ROOT / "examples" / f"{example}.py"))
    assert Path(writes).exists()


@pytest.mark.parametrize("name", [name for name in ff.__all__ if name != "__version__"])
def test_each_public_docstring_has_an_example_that_holds(name, front):
    needs_torch = name in ("Steering", "repair_heads", "HeadFronts", "HeadPoints")
    if needs_torch:
        pytest.importorskip("torch")
    training, validation, new_rows = three()
    rows = {"X": training.X, "y": training.y, "sex": training.s, "validation": validation, "new_rows": new_rows}
    if name in ("Point", "DecisionsDiffer"):  # their examples use `front`, which was fitted to a table
        rows["X"] = table(50).X
    rows["later_rows"] = table(3_000, seed=7)
    names = rows | {"ff": ff, "np": np, "pd": pd, "LogisticRegression": LogisticRegression, "front": front}
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS)
    if name.startswith("Head"):  # their examples go on from that of `repair_heads`
        (earlier,) = doctest.DocTestFinder().find(ff.repair_heads, globs=names)
        runner.run(earlier, clear_globs=False)
        names = earlier.globs
    results = [runner.run(test) for test in doctest.DocTestFinder().find(getattr(ff, name), name, globs=names)]
    assert sum(result.attempted for result in results) and not any(result.failed for result in results)


@pytest.mark.parametrize("page", [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, section in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if section:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.M)
            assert section in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
