"""Over the mixtures, an audit in an engine, or of a streamed file, has the figures of one in memory."""

import re
from dataclasses import replace

import pandas as pd
import pytest

import fairfront as ff
from fairfront.cli import streaming
from fairfront.engines import bins
from tests.frames import ENGINES, as_frame
from tests.suites.command_line import audit_on_command_line
from tests.suites.comparing import NO_DECILES, differences
from tests.suites.generating import draw_mixture
from tests.suites.library import audit_in_library, constraints, is_bare
from tests.suites.mixture import MIXTURES, Chances, Members

SEEDS = range(MIXTURES // 4)
WITHHELD_BY_ENGINE = r"/by_group/\d+/(mean|squared_error)\w* is None,|/notes/\d+ is .*of under \d+ persons.*, against"
"""An engine has only a lower bound on a group's persons, so it may withhold a mean or a name that memory gives."""


def audit_of_frame(mixture, frame):
    def named(column):
        return column if column in mixture.rows else None

    def of_models(kind):
        names = {model: named(f"{model}_{kind}") for model in mixture.models}
        return names["first"] if len(names) == 1 or names["first"] is None else names

    def attribute(name, form):
        if isinstance(form, Members):
            return ff.Memberships(list(form.columns), form.threshold, background=form.background)
        return ff.Probabilities(list(form.columns)) if isinstance(form, Chances) else name

    attributes = {name: attribute(name, form) for name, form in mixture.attributes.items()}
    return ff.audit(
        named("label"),
        of_models("prediction"),
        y_score=of_models("score"),
        data=frame,
        sensitive_features=next(iter(attributes.values())) if is_bare(mixture) else attributes,
        constraints=constraints(mixture),
        by=named("period"),
        sample_weight=named("weight"),
        clusters=named("person"),
        **mixture.options,
    )


def mixture_of(seed):
    mixture = draw_mixture(seed)
    print(mixture.describe())  # pytest shows this with a failure
    if mixture.entry == "front":
        pytest.skip("A front's mixture has no predictions.")
    return replace(mixture, blanks="nan")


def outcome(audit):
    try:
        return audit()
    except ff.InputError as error:
        print(error)
        return "refused"


def assert_same(found, expected, mixture):
    # With probabilities, an engine has only a bound on how far the missing decisions could move a slope.
    has_chances = any(isinstance(form, Chances) for form in mixture.attributes.values())
    has_gaps = mixture.rows.filter(regex="_prediction|_score").isna().any(axis=None)
    skip = ["bound|verdict|passed|breach"] if has_chances and has_gaps else []
    if "period" in mixture.rows and "late" in set(mixture.rows.period):  # only the rows' order gives theirs
        skip.append("verdict|breach")
    faults = differences(found, expected, skip="|".join(skip))
    if "person" in mixture.rows:
        faults = [fault for fault in faults if not re.search(f"{WITHHELD_BY_ENGINE}|{NO_DECILES}", fault)]
    assert not faults, "\n".join(faults[:12])


@pytest.mark.parametrize("engine", ["pandas", *ENGINES])
@pytest.mark.parametrize("seed", SEEDS)
def test_an_engine_gives_the_figures_of_memory(seed, engine, monkeypatch):
    mixture = mixture_of(seed + 1000 * (["pandas", *ENGINES].index(engine)))
    if seed % 2:
        monkeypatch.setattr(bins, "FEW_ROWS", 0)
    frame = mixture.rows if engine == "pandas" else as_frame(mixture.rows, engine)
    found = outcome(lambda: audit_of_frame(mixture, frame).to_dict())
    assert_same(found, outcome(lambda: audit_in_library(mixture).to_dict()), mixture)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_streamed_file_gives_the_figures_of_a_whole_one(seed, tmp_path, monkeypatch):
    mixture = replace(mixture_of(seed), entry=["csv", "parquet"][seed % 2])
    if any(getattr(form, "threshold", 0.5) != 0.5 for form in mixture.attributes.values()):
        pytest.skip("The command line has no option for a membership's threshold.")
    whole = outcome(lambda: audit_on_command_line(mixture, tmp_path)[1])
    monkeypatch.setattr(streaming, "ROWS_IN_MEMORY", 10)
    monkeypatch.setattr("fairfront.io.tables.source.CHUNK_CELLS", 2_000)
    assert_same(outcome(lambda: audit_on_command_line(mixture, tmp_path)[1]), whole, mixture)


def test_the_comparison_sees_a_difference():
    mixture = next(each for each in map(draw_mixture, SEEDS) if each.entry == "library")
    fewer = replace(mixture, rows=pd.DataFrame(mixture.rows[1:]))
    assert differences(audit_in_library(mixture).to_dict(), audit_in_library(fewer).to_dict())
