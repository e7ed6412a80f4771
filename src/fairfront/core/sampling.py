"""Random numbers that decide which rows are sampled."""

import numpy as np

_OWN_STREAM = 0x6661_6972_6672_6F6E
"""Any number that nobody uses as a seed."""


def row_sampler(seed: int = 0) -> np.random.Generator:
    """A generator whose draws are unrelated to those of `default_rng(seed)`.

    Simulated rows often come from that one. Sampling them by the same draws would keep only their lowest values.
    """
    return np.random.default_rng([seed, _OWN_STREAM])
