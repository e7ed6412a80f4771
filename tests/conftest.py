import os
import re
from importlib.util import find_spec

import pytest
from hypothesis import settings

import fairfront as ff
from tests.support import PARITY, table, three

NEEDS_TORCH = r"needs (torch|sentence_transformers), which is not installed|No module named 'torch'"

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
    """A test is skipped if it needs torch and there is none, or needs a skl2onnx that lags behind scikit-learn."""
    try:
        return (yield)
    except (ff.InputError, AssertionError, ModuleNotFoundError) as error:
        if not find_spec("torch") and re.search(NEEDS_TORCH, str(error)):
            pytest.skip("needs torch")
        if "needs skl2onnx, which is installed but fails to import" in str(error):
            pytest.skip("skl2onnx does not import beside this scikit-learn")
        raise


# These are about networks alone, and import torch as they load.
if not find_spec("torch"):
    collect_ignore = [
        "models/test_network.py",
        "models/test_last_layer.py",
        "models/test_devices.py",
        "data/test_datasets.py",
        "test_distributed.py",
    ]


@pytest.fixture(scope="module", params=["chromium", pytest.param("firefox", marks=pytest.mark.slow)])
def any_browser(request, tmp_path_factory):
    from tests.browsers import launched

    with launched(request.param, tmp_path_factory.mktemp("browser")) as browser:
        yield browser
