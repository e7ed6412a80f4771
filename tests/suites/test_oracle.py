"""Every figure of an audit equals a plain oracle's, over generated mixtures.

`FAIRFRONT_MIXTURES` sets how many there are. A test's id is its seed, which `draw_mixture` draws again.
"""

import pytest

from tests.suites.checking import faults_of
from tests.suites.generating import draw_mixture
from tests.suites.mixture import MIXTURES

SHOWN_FAULTS = 12


@pytest.mark.parametrize("seed", range(MIXTURES))
def test_every_figure_equals_the_oracles(seed, tmp_path):
    mixture = draw_mixture(seed)
    # pytest shows this with a failure, a crash included.
    print(mixture.describe())
    faults = faults_of(mixture, tmp_path)
    assert not faults, "\n".join([f"{len(faults)} faults at seed {seed}:", *faults[:SHOWN_FAULTS]])
