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
from typing import TYPE_CHECKING, TypeVar, overload

import numpy as np

from fairfront.errors import InputError

if TYPE_CHECKING:
    import torch

T = TypeVar("T")

_EXIT_SECONDS = 0.5
"""How long gloo's threads get to finish: many time slices, even on a machine whose cores are all busy."""


def join(device: object, *columns: np.ndarray) -> None:
    """Join the job if there is one, pick this process's GPU, and check that all processes hold these columns."""
    if int(os.environ.get("WORLD_SIZE", "1")) == 1 and size() == 1:
        return
    import torch

    gpus = torch.cuda.device_count()
    if gpus and str(device) in ("None", "cuda"):
        local_rank = int(os.environ.get("LOCAL_RANK", torch.cuda.current_device()))
        torch.cuda.set_device(local_rank % gpus)
    if not torch.distributed.is_initialized():
        has_gpu_each = gpus >= int(os.environ.get("LOCAL_WORLD_SIZE", 1))  # NCCL needs that
        torch.distributed.init_process_group("cpu:gloo,cuda:nccl" if has_gpu_each else "gloo")
        atexit.register(_leave)
    atexit.unregister(_let_threads_finish)
    atexit.register(_let_threads_finish)
    _check_same_rows(columns)


def _check_same_rows(columns: tuple[np.ndarray, ...]) -> None:
    checksums = np.zeros(size())
    checksums[rank()] = zlib.crc32(b"".join(column.tobytes() for column in columns))
    if len(set(total(checksums))) > 1:
        raise InputError("The processes hold different rows. Give each of them all the rows; they share the work.")


def _let_threads_finish() -> None:
    """gloo's thread needs the interpreter's lock to free the last sum's array, and aborts if it is shutting down."""
    time.sleep(_EXIT_SECONDS)


def _leave() -> None:
    """End the job, as a transport thread that outlives the interpreter aborts the process."""
    if _has_joined():
        sys.modules["torch.distributed"].destroy_process_group()


def _has_joined() -> bool:
    """Whether this process is part of a job. Asking does not import torch."""
    library = sys.modules.get("torch.distributed")
    return library is not None and library.is_available() and library.is_initialized()


def size() -> int:
    """How many processes share the job."""
    return sys.modules["torch.distributed"].get_world_size() if _has_joined() else 1


def rank() -> int:
    """This process's number, from zero."""
    return sys.modules["torch.distributed"].get_rank() if _has_joined() else 0


def share(rows: int) -> slice:
    """This process's part of some rows."""
    return slice(rows * rank() // size(), rows * (rank() + 1) // size())


@overload
def total(values: np.ndarray) -> np.ndarray: ...
@overload
def total(values: "torch.Tensor") -> "torch.Tensor": ...
def total(values: "np.ndarray | torch.Tensor") -> "np.ndarray | torch.Tensor":
    """The sum of an array or tensor over all processes."""
    if size() == 1:
        return values
    import torch

    tensor = torch.as_tensor(values).contiguous()
    # A bare `init_process_group()` serves only the machine's accelerator, and gloo no GPU but CUDA's.
    served_devices = [pair.partition(":")[0] for pair in torch.distributed.get_backend_config().split(",")]
    summed = tensor if tensor.device.type in served_devices else tensor.to(served_devices[0])
    torch.distributed.all_reduce(summed)
    if isinstance(values, torch.Tensor):
        return summed.to(tensor.device)
    return summed.cpu().numpy()


def by_rows(compute: Callable[[slice], np.ndarray], lead: int, rows: int) -> np.ndarray:
    """An array of shape (lead, rows, outputs), of which each process computes its share of the rows."""
    if size() == 1:
        return compute(slice(0, rows))
    mine = share(rows)
    part = compute(mine) if mine.stop > mine.start else np.zeros((lead, 0, 0))
    outputs = part.shape[2]
    if rows < size():  # some processes have no rows, but the last always has one
        stated = outputs if rank() == size() - 1 else 0
        outputs = int(total(np.array([stated]))[0])
    whole = np.zeros((lead, rows, outputs))
    if part.size:
        whole[:, mine] = part
    return total(whole)


def from_first(tensor: "torch.Tensor") -> "torch.Tensor":
    """The first process's value of a tensor."""
    if size() == 1:
        return tensor
    is_first = rank() == 0
    return total(tensor * is_first)


def bytes_from_first(read: Callable[[], bytes]) -> bytes:
    """What the first process reads, so that the machines need not share a disk."""
    message = [read() if rank() == 0 else b""]
    if size() > 1:
        sys.modules["torch.distributed"].broadcast_object_list(message)
    return message[0]


def gathered(values: T) -> list[T]:
    """Every process's values, in the order of their ranks."""
    each = [values] * size()
    if size() > 1:
        sys.modules["torch.distributed"].all_gather_object(each, values)
    return each
