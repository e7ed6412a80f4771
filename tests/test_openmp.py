"""macOS is stood in for by its name and its list of runtimes. The limits themselves are real."""

import subprocess
import sys

SCRIPT = """
import ctypes, sys, warnings
import lightgbm, threadpoolctl, torch
from fairfront import openmp

def limits(platform, *paths):
    threadpoolctl.ThreadpoolController.info = lambda _: [{"filepath": path} for path in paths]
    real, sys.platform = sys.platform, platform
    with warnings.catch_warnings(record=True) as caught:
        openmp.avoid_clash()
    sys.platform, most = real, ctypes.c_int()
    lightgbm.basic._LIB.LGBM_GetMaxThreads(ctypes.byref(most))
    return torch.get_num_threads(), most.value, sum("DYLD_LIBRARY_PATH" in str(w.message) for w in caught)

torch.set_num_threads(2)
own, brew, scikit = "/v/torch/lib/libomp.dylib", "/opt/homebrew/lib/libomp.dylib", "/v/sklearn/.dylibs/libomp.dylib"
assert limits("linux", own, brew) == limits("darwin", own, scikit) == (2, -1, 0)
assert limits("darwin", own, brew, scikit) == (1, 1, 1)
"""


def test_two_runtimes_on_macos_are_held_to_one_thread():
    done = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
