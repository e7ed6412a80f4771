"""Fronts, and the threads that select on one, do not disturb each other."""

import pickle
import sys
from concurrent.futures import ThreadPoolExecutor


def test_fronts_share_no_state(front):
    other = front + front
    other.select(min_ratio=0.8, favorable=0)
    other.notes.append("only here")
    assert "ratio" in repr(other[0]) and "ratio" not in repr(front[0]) and "only here" not in front.notes
    assert repr(pickle.loads(pickle.dumps(other))[0]) == repr(other[0])


def test_each_thread_gets_the_point_for_its_own_tolerance(front):
    expected = {max_gap: front.select(max_gap) for max_gap in (0.1, 0.5)}
    asked, usual = [0.1, 0.5] * 16, sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(8) as pool:
            assert list(pool.map(front.select, asked)) == [expected[max_gap] for max_gap in asked]
    finally:
        sys.setswitchinterval(usual)
    assert len(front.tried) == 2
