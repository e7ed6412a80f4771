"""A network whose last layer alone moves is a fixed body and a linear head, so the body need run only once."""

from dataclasses import replace
from typing import NamedTuple, TypeVar

import numpy as np
import torch
from scipy.special import expit, softmax
from torch import nn

from fairfront.data.datasets import LazyRows, by_length
from fairfront.data.rows import Features
from fairfront.models.one_body import PassedText, passed_texts
from fairfront.models.torch.calling import Calling
from fairfront.models.torch.devices import batches, on_host
from fairfront.models.torch.module import Module, first_rows, layer_of

ModuleT = TypeVar("ModuleT", bound=Module)

_FAR = 30.0
"""A trial turns the layer's parameters round and adds noise this large, which shows a clamp or a cap after it."""
_ROUNDING_STEPS = 4
"""In half precision, the same product may differ by a few steps between batch sizes."""
_LEAST_ROUNDING = 1e-4
"""In float32, a sum of thousands of terms may be off by this share of the largest score."""
_MOST_ROUNDING = 0.02
"""However large the scores are, a difference of this share of their range is more than rounding may explain."""


class _Recording(NamedTuple):
    """What a layer read of some rows, and the whole network's scores of them."""

    inputs: np.ndarray
    scores: np.ndarray


def split(network: ModuleT, features: Features) -> tuple[ModuleT, np.ndarray] | None:
    """The head and what it reads of these rows, if it gives the network's scores on them and far from them."""
    layer_name, *other_layers = network.moving_layers
    layer = dict(network.module.named_modules())[layer_name]
    has_body = len(list(network.module.parameters())) > len(list(layer.parameters()))
    if other_layers or type(layer) is not nn.Linear or not has_body:
        return None
    head = _head_of(network, layer)

    parameters = np.concatenate([on_host(value).ravel() for value in network.parameters.values()])
    noise = _FAR * np.random.default_rng(0).normal(size=network.size) / np.sqrt(layer.in_features)
    far_change = noise - 2 * parameters
    far = _recorded(network.moved(far_change), layer_name, first_rows(features))
    if far is None or not _agrees(head.moved(far_change), network, far):
        return None

    here = _remembered(network, layer_name, features)
    if here is None or not _agrees(head, network, here):
        return None
    return head, here.inputs


def _head_of(network: ModuleT, layer: nn.Linear) -> ModuleT:
    """The layer as a network of its own."""
    moving = ["0" + name.removeprefix(layer_of(name)) for name in network.moving]
    # The index picks a column if the layer has more than the scores need, and otherwise one of several results.
    index = network.calling.output_index
    picks_column = isinstance(index, int | tuple) and layer.out_features > network.width
    calling = Calling("logits", index if picks_column else None)
    return replace(network, module=nn.Sequential(layer), calling=calling, moving=moving, linear=True)


def _remembered(network: Module, layer_name: str, features: Features) -> _Recording | None:
    """As `_recorded`, but a text that was run for another head is not run again."""
    known = passed_texts(network.module, layer_name)
    if known is None or network.change is not None or not isinstance(features, LazyRows) or features.lengths is None:
        return _recorded(network, layer_name, features)
    texts = features.dataset[features.rows]
    if new := [place for place, text in enumerate(texts) if text not in known]:
        found = _recorded(network, layer_name, features[new], every_head=True)
        if found is None:
            return None
        known.update(zip(texts[new], map(PassedText, *found)))
    inputs, outputs = map(np.array, zip(*(known[text] for text in texts)))
    calling = network.calling
    return _Recording(inputs, calling.scores_from(calling.chosen(torch.from_numpy(outputs))).numpy())


def _recorded(network: Module, layer_name: str, features: Features, every_head: bool = False) -> _Recording | None:
    """The layer's inputs and the network's scores, if the layer runs once, on each row or on each of its tokens.

    With `every_head`, the scores are the module's own outputs.
    """
    module = network.copy_with(network.parameters).requires_grad_(False)
    seen: list[tuple[torch.Tensor, torch.Tensor]] = []

    def record(_: nn.Module, arguments: tuple[torch.Tensor], output: torch.Tensor) -> torch.Tensor:
        traced = output.detach().requires_grad_(output.ndim > 2)
        seen.extend((read, traced) for read in arguments)
        return traced.clone()

    module.get_submodule(layer_name).register_forward_hook(record)
    score = network.calling.of_every_head.raw if every_head else network.call
    inputs = []
    scores = []
    for batch in batches(features):
        with torch.enable_grad():  # only what follows the layer is traced
            batch_scores = score(module, network.inputs(batch))
            read = _of_each_row(*seen.pop(), batch_scores) if len(seen) == 1 else None
        if read is None:
            return None
        # It is copied, as it may be a view that would keep every token's vector alive.
        inputs.append(read.detach().to("cpu", torch.promote_types(read.dtype, torch.float32), copy=True))
        scores.append(batch_scores.detach())
    _, restore = by_length(features)
    return _Recording(torch.cat(inputs).numpy()[restore], on_host(torch.cat(scores))[restore])


def _of_each_row(read: torch.Tensor, output: torch.Tensor, scores: torch.Tensor) -> torch.Tensor | None:
    """Shape (rows, features). A decoder's layer reads every token, and the scores' gradient shows which ones count."""
    if read.ndim not in (2, 3) or len(read) != len(scores):
        return None
    if read.ndim == 2:
        return read
    if not scores.requires_grad:
        return None
    (slopes,) = torch.autograd.grad(scores[:, 0].sum(), output)
    shares = slopes.abs().sum(dim=2, keepdim=True).float()
    return (read * (shares / shares.sum(dim=1, keepdim=True))).sum(dim=1)


def _agrees(head: Module, network: Module, recording: _Recording) -> bool:
    """Whether the head gives the network's scores.

    A sigmoid may follow the layer, which clips large scores, or a softmax, which shifts a row's scores together.
    """
    if not np.isfinite(recording.inputs).all():
        return False
    found = head.scores(recording.inputs)
    wanted = recording.scores
    if found.shape != wanted.shape:
        return False

    relative = max(_ROUNDING_STEPS * torch.finfo(head.dtype).eps, _LEAST_ROUNDING)
    rounded_size = min(np.abs(found).max(), _MOST_ROUNDING * np.ptp(found) / relative)
    tolerance = relative * max(rounded_size, 1)
    if network.calling.gives_probabilities:
        found = _probabilities(found)
        wanted = _probabilities(wanted)
    differences = found - wanted
    errors = np.ptp(differences, axis=1) if differences.shape[1] > 1 else np.abs(differences)
    return bool(errors.max() <= tolerance)


def _probabilities(scores: np.ndarray) -> np.ndarray:
    return softmax(scores, axis=1) if scores.shape[1] > 1 else expit(scores)
