import pytest

from tests.frames import ENGINES


@pytest.fixture(params=ENGINES)
def engine(request):
    return request.param
