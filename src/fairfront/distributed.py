"""Sharing one job between the processes that `torchrun` starts.

Every process is given the same rows and computes on its own share of them. Sums are then reduced, so
all processes hold the same figures and take the same decisions. In one process, all of this is a no-op.
"""

import atexit
import os
import sys
import time
import zlib
from collections.abc import Callable
from typing import Any

import numpy as np

from fairfront.errors import InputError

_EXIT_SECONDS = 0.5
"""Many time slices, even on a machine whose cores are all busy."""


def join(device: Any, *columns: np.ndarray) -> None:
    """Join the job if there is one, pick this process's GPU, and check that all hold the same rows."""
    if int(os.environ.get("WORLD_SIZE", "1")) == 1 and size() == 1:
        return
    import torch
    import torch.distributed as dist

    gpus = torch.cuda.device_count()
    if gpus and str(device) in ("None", "cuda"):
        torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", torch.cuda.current_device())) % gpus)
    if not dist.is_initialized():  # NCCL needs a GPU for each process
        dist.init_process_group("cpu:gloo,cuda:nccl" if gpus >= int(os.environ.get("LOCAL_WORLD_SIZE", 1)) else "gloo")
        atexit.register(_leave)
    atexit.unregister(_let_threads_finish)
    atexit.register(_let_threads_finish)
    marks = np.zeros(size())
    marks[rank()] = zlib.crc32(b"".join(column.tobytes() for column in columns))
    if len(set(total(marks))) > 1:
        raise InputError("The processes hold different rows. Give each of them all the rows; they share the work.")


def _let_threads_finish() -> None:
    """gloo's thread needs the interpreter's lock to free the last sum's array, and aborts if it is shutting down."""
    time.sleep(_EXIT_SECONDS)


def _leave() -> None:
    """A transport thread that outlives the interpreter aborts the process."""
    if group := _group():
        group.destroy_process_group()


def _group() -> Any:
    dist = sys.modules.get("torch.distributed")
    return dist if dist is not None and dist.is_available() and dist.is_initialized() else None


def size() -> int:
    return group.get_world_size() if (group := _group()) else 1


def rank() -> int:
    return group.get_rank() if (group := _group()) else 0


def share(rows: int) -> slice:
    """This process's part of some rows."""
    return slice(rows * rank() // size(), rows * (rank() + 1) // size())


def total(values: Any) -> Any:
    """The sum of an array or tensor over all processes."""
    if size() == 1:
        return values
    import torch

    tensor = torch.as_tensor(values).contiguous()
    # A bare `init_process_group()` serves only the machine's accelerator, and gloo no GPU but CUDA's.
    served = [pair.partition(":")[0] for pair in _group().get_backend_config().split(",")]
    shared = tensor if tensor.device.type in served else tensor.to(served[0])
    _group().all_reduce(shared)
    return shared.to(tensor.device) if isinstance(values, torch.Tensor) else shared.cpu().numpy()


def by_rows(compute: Callable[[slice], np.ndarray], lead: int, rows: int) -> np.ndarray:
    """An array of `lead` by `rows` by some outputs, of which each process computes its share of the rows."""
    if size() == 1:
        return compute(slice(0, rows))
    mine = share(rows)
    part = compute(mine) if mine.stop > mine.start else np.zeros((lead, 0, 0))
    outputs = part.shape[2] if rows >= size() else int(total(np.array([part.shape[2] * (rank() == size() - 1)]))[0])
    whole = np.zeros((lead, rows, outputs))
    if part.size:
        whole[:, mine] = part
    return total(whole)


def from_first(tensor: Any) -> Any:
    """The first process's value of a tensor."""
    return tensor if size() == 1 else total(tensor * (rank() == 0))


def bytes_from_first(read: Callable[[], bytes]) -> bytes:
    """What the first process reads, so that the machines need not share a disk."""
    box = [read() if rank() == 0 else b""]
    if size() > 1:
        _group().broadcast_object_list(box)
    return box[0]
