"""Where a torch module runs, and how rows get there."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeAlias

import numpy as np
import torch

from fairfront import openmp
from fairfront.core.types import DeviceLike
from fairfront.data.datasets import LazyRows, by_length
from fairfront.data.rows import Features, as_matrix
from fairfront.errors import InputError
from fairfront.models.base import chunks, dense
from fairfront.models.torch.calling import Inputs

Backend: TypeAlias = Any
"""One of `torch.backends`, which has the flag `enabled`."""

_BATCH_NUMBERS = 2**20
"""The numbers in a batch of an array's rows, which is then 4 MB in float32."""
_LEAST_BATCH_ROWS = 32
"""Even large images come in batches that keep a device busy."""


def pick_device(device: DeviceLike) -> torch.device:
    """The device asked for, or else a GPU if there is one."""
    openmp.avoid_clash()
    default = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        chosen = torch.device(default if device is None else device)
        if chosen.type == "cuda" and (chosen.index or 0) >= torch.cuda.device_count():
            raise RuntimeError(f"torch finds {torch.cuda.device_count()} GPUs.")
        return torch.empty(0, device=chosen).device  # this tries the device, and gives it an index
    except (RuntimeError, AssertionError) as error:
        raise InputError(f"The device {device!r} cannot be used here: {error}") from error


def batches(features: Features) -> Iterator[Features]:
    """The rows, a batch at a time, in the order of `by_length`."""
    if isinstance(features, LazyRows):
        order, _ = by_length(features)
        return chunks(features[order], features.batch_size)
    row_numbers = int(np.prod(features.shape[1:]))
    return chunks(features, max(_BATCH_NUMBERS // row_numbers, _LEAST_BATCH_ROWS))


def inputs_of(features: Features, like: torch.Tensor) -> Inputs:
    """One batch of features, on the device and in the precision of the tensor `like`."""
    if isinstance(features, LazyRows):
        return placed(features.inputs(), like)
    array = np.ascontiguousarray(dense(as_matrix(features)))
    return placed(torch.tensor(array), like)


def placed(batch: Inputs, like: torch.Tensor) -> Inputs:
    """The batch's tensors on the device and in the precision of `like`. Whole numbers stay whole."""
    if isinstance(batch, torch.Tensor):
        return sent(batch, like.device, like.dtype if batch.is_floating_point() else batch.dtype)
    if isinstance(batch, Mapping):
        return {key: placed(value, like) for key, value in batch.items()}
    if isinstance(batch, list | tuple):
        return tuple(placed(value, like) for value in batch)
    return batch


def sent(values: torch.Tensor, device: torch.device, dtype: torch.dtype) -> torch.Tensor:
    """The tensor on a device, in a precision."""
    # The cast comes first, as Apple's GPUs take no float64. Only a copy to CUDA is safe to leave unfinished.
    return values.to(dtype).to(device, non_blocking=device.type == "cuda")


def is_half(dtype: torch.dtype) -> bool:
    """Whether it is a floating type with fewer bits than float32."""
    return dtype.is_floating_point and dtype.itemsize < torch.float32.itemsize


def has_half_precision(module: torch.nn.Module) -> bool:
    """Quantised weights, which are whole numbers, count too."""
    return any(is_half(each.dtype) or not each.is_floating_point() for each in module.parameters())


def generator_of(device: torch.device) -> torch.Generator:
    """The random generator that dropout draws from on this device."""
    if device.type == "cpu":
        return torch.default_generator
    if device.type == "mps":
        return torch.mps._get_default_mps_generator()
    return torch.get_device_module(device).default_generators[device.index]


def on_host(values: torch.Tensor) -> np.ndarray:
    """The tensor as a float64 array."""
    return values.detach().cpu().double().numpy()


@contextmanager
def switched_off(*backends: Backend) -> Iterator[None]:
    were_enabled = [backend.enabled for backend in backends]
    for backend in backends:
        backend.enabled = False
    try:
        yield
    finally:
        for backend, enabled in zip(backends, were_enabled):
            backend.enabled = enabled
