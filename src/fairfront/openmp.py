"""On macOS, torch and LightGBM each load an OpenMP runtime, and a worker thread of either may then crash.

Their trackers give two ways out: make both load one copy, which must be arranged before Python starts, or run
without worker threads. See github.com/pytorch/pytorch/issues/191933 and github.com/unit8co/darts/pull/3050.
"""

import sys
import warnings
from pathlib import Path

from threadpoolctl import ThreadpoolController


def avoid_clash() -> None:
    """Where the two runtimes meet, hold both to one thread for the rest of the process."""
    if sys.platform != "darwin" or not {"torch", "lightgbm"} <= sys.modules.keys():
        return
    runtimes = ThreadpoolController().select(user_api="openmp")
    copies = {Path(runtime["filepath"]).resolve() for runtime in runtimes.info()}
    # scikit-learn's own copy is always there, and does not clash with one other.
    clashing = [path for path in copies if "sklearn" not in path.parts]
    if len(clashing) < 2:
        return
    torch = sys.modules["torch"]
    if torch.get_num_threads() > 1:
        folder = Path(str(torch.__file__)).parent / "lib"
        warnings.warn(
            "torch and LightGBM have loaded two copies of OpenMP, which crash together on macOS, so both now use "
            f'one thread. To use all cores, start Python with DYLD_LIBRARY_PATH="{folder}".',
            stacklevel=2,
        )
        torch.set_num_threads(1)
    runtimes.limit(limits=1)
    sys.modules["lightgbm"].basic._LIB.LGBM_SetMaxThreads(1)  # a model's own `n_jobs` overrides the runtime's limit
