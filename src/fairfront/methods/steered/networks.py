"""The untrained network, and the reader that makes its features."""

from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import nn

from fairfront.data.datasets import LazyRows
from fairfront.data.encoding import AsGiven, TableEncoder
from fairfront.data.roles import Roles
from fairfront.data.rows import is_table, take
from fairfront.data.text import Embedder, Tokens, load_encoder
from fairfront.errors import InputError
from fairfront.models.adapt import NetworkOptions, module_reader
from fairfront.models.base import Reader
from fairfront.models.torch.defaults import TABLE_UNITS, TextClassifier, head
from fairfront.models.torch.network import Network


def untrained(
    model: Any, roles: Roles, embedder: Embedder | None, finetune: bool, options: NetworkOptions, seed: int
) -> tuple[Reader, Any, Network]:
    """The reader, the training features and the network. `model` is None, a module, or `width -> module`."""
    X = roles.training.X
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        if embedder and finetune:
            encoder = load_encoder(embedder.encoder, "cpu")
            model = TextClassifier(encoder[0].auto_model)
            reader: Reader = Tokens(encoder.tokenizer, embedder.column, encoder.max_seq_length)
        else:
            reader = embedder or _reader(model, X, roles.off_limits, options.tokenizer)
        features = reader(X)
        if not isinstance(model, nn.Module):
            if len(features.shape) != 2:
                raise InputError("There is no default network for this input. Pass a torch module as model=.")
            width = features.shape[1]
            model = model(width) if callable(model) else head(width, width if embedder else TABLE_UNITS)
            if not isinstance(model, nn.Module):
                raise InputError("model must be a torch module, or a function from the number of features to one.")
        network = Network.of(model, features, options.output, options.output_index, options.device)
    network = network.in_precision(torch.float32)  # small steps are lost in less
    trainable = [name for name, value in network.module.named_parameters() if value.requires_grad]
    if not trainable:
        raise InputError("No parameter of the module requires a gradient, so there is nothing to train.")
    return reader, features, network.choose(trainable, take(features, slice(0, 16)))


def _reader(model: Any, X: Any, off_limits: dict[Any, str], tokenizer: Any) -> Reader:
    """A user's own module reads numbers as they are. Other tables are standardised and one-hot encoded."""
    if isinstance(X, LazyRows) or not is_table(X):
        return module_reader(X, tokenizer)
    numeric = all(pd.api.types.is_numeric_dtype(dtype) for dtype in pd.DataFrame(X[:1]).dtypes)
    if not (isinstance(model, nn.Module) and numeric):
        return TableEncoder.fit(X, "dense", off_limits)
    return AsGiven.like(X) if isinstance(X, np.ndarray) and not off_limits else TableEncoder.fit(X, "raw", off_limits)
