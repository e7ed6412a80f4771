import os
import re
from importlib.util import find_spec

import pytest
from hypothesis import settings

import fairfront as ff
from tests.support import PARITY, table, three

os.environ["MPLBACKEND"] = "Agg"
settings.register_profile("seeded", derandomize=True, max_examples=30, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def own_embedding_cache(tmp_path_factory):
    os.environ["FAIRFRONT_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def _front():
    training, validation, holdout = three(table)
    return ff.train(**training.fit, validation=validation, holdout=holdout, constraints=PARITY)


@pytest.fixture
def front(_front):
    """A demographic-parity front on `three(table)`, with nothing selected."""
    return ff.Front(_front, _front.record)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    """Without torch, a test that trains one of fairfront's own networks is skipped."""
    try:
        return (yield)
    except (ff.InputError, AssertionError, ModuleNotFoundError) as error:
        if not find_spec("torch") and re.search(r"needs torch, which|No module named 'torch'", str(error)):
            pytest.skip("needs torch")
        raise


# These are about networks alone, and import torch as they load.
if not find_spec("torch"):
    collect_ignore = [
        "models/test_network.py",
        "models/test_last_layer.py",
        "models/test_devices.py",
        "data/test_datasets.py",
    ]
