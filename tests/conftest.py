import os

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
