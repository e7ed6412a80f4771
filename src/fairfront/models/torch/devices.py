"""Where a torch module runs, and how rows get there."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from scipy import sparse

from fairfront import openmp
from fairfront.data.datasets import LazyRows, by_length
from fairfront.data.rows import as_matrix
from fairfront.errors import InputError
from fairfront.models.base import chunks

_BATCH_NUMBERS = 2**20


def pick_device(device: Any) -> torch.device:
    """The device asked for, or else a GPU if there is one."""
    openmp.avoid_clash()
    default = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        chosen = torch.device(default if device is None else device)
        if chosen.type == "cuda" and (chosen.index or 0) >= (count := torch.cuda.device_count()):
            raise RuntimeError(f"torch finds {count} GPUs.")
        return torch.empty(0, device=chosen).device
    except (RuntimeError, AssertionError) as error:
        raise InputError(f"The device {device!r} cannot be used here: {error}") from error


def batches(features: Any) -> Iterator[Any]:
    """In the order of `by_length`."""
    if isinstance(features, LazyRows):
        return chunks(features[by_length(features)[0]], features.batch_size)
    return chunks(features, max(_BATCH_NUMBERS // int(np.prod(features.shape[1:])), 32))


def inputs_of(features: Any, like: torch.Tensor) -> Any:
    """One batch of features, on the device and in the precision of the tensor `like`."""
    if isinstance(features, LazyRows):
        return placed(features.inputs(), like)
    matrix = as_matrix(features)
    return placed(torch.tensor(np.ascontiguousarray(matrix.toarray() if sparse.issparse(matrix) else matrix)), like)


def placed(batch: Any, like: torch.Tensor) -> Any:
    """Tensors move without waiting for the device, and whole numbers stay whole."""
    if isinstance(batch, torch.Tensor):
        return sent(batch, like.device, like.dtype if batch.is_floating_point() else batch.dtype)
    if isinstance(batch, Mapping):
        return {key: placed(value, like) for key, value in batch.items()}
    return tuple(placed(value, like) for value in batch) if isinstance(batch, list | tuple) else batch


def sent(values: torch.Tensor, device: torch.device, dtype: torch.dtype) -> torch.Tensor:
    """The cast comes first, as Apple's GPUs take no float64. Only a copy to CUDA is safe to leave unfinished."""
    return values.to(dtype).to(device, non_blocking=device.type == "cuda")


def generator_of(device: torch.device) -> torch.Generator:
    """The one that dropout draws from."""
    if device.type == "mps":
        return torch.mps._get_default_mps_generator()
    return (
        torch.default_generator
        if device.type == "cpu"
        else torch.get_device_module(device).default_generators[device.index]
    )


def on_host(values: torch.Tensor) -> np.ndarray:
    return values.detach().cpu().double().numpy()


@contextmanager
def switched_off(*backends: Any) -> Iterator[None]:
    before = [backend.enabled for backend in backends]
    for backend in backends:
        backend.enabled = False
    try:
        yield
    finally:
        for backend, enabled in zip(backends, before):
            backend.enabled = enabled
