"""A network whose last layer alone moves is a fixed body and a linear head, so the body need run only once."""

from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
import torch
from scipy.special import expit, softmax
from torch import nn

from fairfront.data.datasets import by_length
from fairfront.data.rows import take
from fairfront.models.torch.calling import Calling
from fairfront.models.torch.devices import batches, on_host
from fairfront.models.torch.module import Module

M = TypeVar("M", bound=Module)
_TRIAL_ROWS = 4
_FAR = 30.0
"""A trial turns the layer's parameters round and adds noise this large, which shows a clamp or a cap after it."""


def split(network: M, features: Any) -> tuple[M, np.ndarray] | None:
    """The head and what it reads of these rows, if it gives the network's scores on them and far from them."""
    owner, *others = {name.rpartition(".")[0] for name in network.moving}
    layer = dict(network.module.named_modules())[owner]
    has_body = len(list(network.module.parameters())) > len(list(layer.parameters()))
    if others or type(layer) is not nn.Linear or not has_body:
        return None
    here = np.concatenate([on_host(value).ravel() for value in network.parameters.values()])
    far = _FAR * np.random.default_rng(0).normal(size=network.size) / np.sqrt(layer.in_features) - 2 * here
    trial = _recorded(network.moved(far), owner, take(features, slice(0, _TRIAL_ROWS)))
    moving = [f"0.{name.rpartition('.')[2]}" for name in network.moving]
    # The index picks a column if the layer has more than the scores need, and otherwise one of several results.
    index = network.calling.output_index if layer.out_features > network.width else None
    calling = Calling("logits", index if isinstance(index, int) else None)
    head = replace(network, module=nn.Sequential(layer), calling=calling, moving=moving, linear=True)
    if trial is None or not _agrees(head.moved(far), network, *trial):
        return None
    whole = _recorded(network, owner, features)
    return (head, whole[0]) if whole and _agrees(head, network, *whole) else None


def _recorded(network: Module, owner: str, features: Any) -> tuple[np.ndarray, np.ndarray] | None:
    """The layer's inputs and the network's scores, if the layer sees each row once."""
    module, seen, inputs, scores = network.copy_with(network.parameters), [], [], []
    module.get_submodule(owner).register_forward_pre_hook(lambda _, arguments: seen.extend(arguments))
    with torch.no_grad():
        for batch in batches(features):
            scores.append(network.call(module, network.inputs(batch)))
            if len(seen) != 1 or seen[0].shape[:-1] != scores[-1].shape[:1]:
                return None
            # A copy, as the input may be a view that would keep every token's vector alive.
            inputs.append(seen[0].to("cpu", torch.promote_types(seen.pop().dtype, torch.float32), copy=True))
    _, back = by_length(features)
    return torch.cat(inputs).numpy()[back], on_host(torch.cat(scores))[back]


def _agrees(head: Module, network: Module, inputs: np.ndarray, scores: np.ndarray) -> bool:
    """A sigmoid may follow the layer, which clips large scores, or a softmax, which shifts a row's together."""
    if not np.isfinite(inputs).all() or (found := head.scores(inputs)).shape != scores.shape:
        return False
    rounding = max(4 * torch.finfo(next(head.module.parameters()).dtype).eps, 1e-4) * max(np.abs(found).max(), 1)
    if network.calling.output == "probabilities":
        found, scores = (softmax(z, axis=1) if z.shape[1] > 1 else expit(z) for z in (found, scores))
    off = found - scores
    return bool((np.ptp(off, axis=1) if off.shape[1] > 1 else np.abs(off)).max() <= rounding)
