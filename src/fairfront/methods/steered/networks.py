"""The untrained network, and the reader that makes its features."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import nn

from fairfront.core.types import UserModel
from fairfront.data.datasets import LazyRows
from fairfront.data.encoding import AsGiven, TableEncoder
from fairfront.data.rows import Features, is_table, is_text, take
from fairfront.data.text import Tokens, load_encoder
from fairfront.errors import InputError
from fairfront.methods.options import Options, TextOptions, TokenizerLike, TrainingOptions, option_names
from fairfront.methods.problem import Problem
from fairfront.models.adapt import module_reader
from fairfront.models.base import Reader
from fairfront.models.checks import checked_rows
from fairfront.models.predictor import Predictor, RealRows
from fairfront.models.torch.defaults import TABLE_UNITS, TextClassifier, head
from fairfront.models.torch.network import Network

_CALLING_OPTIONS = ["output", "output_index", "tokenizer", "device"]
"""The fields of `NetworkOptions` that apply to a network that is yet to be trained."""
_TRIAL_ROWS = 16
"""So many rows are run through the network to learn how its parameters act."""


class UntrainedNetwork(NamedTuple):
    predictor: Predictor
    network: Network
    """The predictor's model."""
    features: Features
    """What it reads of the training rows."""


def untrained_network(problem: Problem, options: Options) -> UntrainedNetwork:
    """Build the network from the user's model, which is None, a module, or a function from a width to a module."""
    X = problem.training.X
    target = problem.training.target
    calling = options.network
    uses_encoder = is_text(X) and calling.tokenizer is None
    _check_options(problem.model, options, uses_encoder)
    embedder = options.text.embedder(problem, calling.device) if uses_encoder else None

    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(problem.seed)
        model = problem.model
        reader: Reader
        if embedder is None:
            reader = _reader(problem, calling.tokenizer)
        elif options.text.finetune:
            encoder = load_encoder(embedder.encoder, "cpu")
            model = TextClassifier(encoder[0].auto_model, target.outputs)
            reader = Tokens(encoder.tokenizer, embedder.column, encoder.max_seq_length)
        else:
            reader = embedder
        features = reader(X)
        module = _module(model, features, target.outputs, reads_embeddings=uses_encoder)
        network = Network.of(module, features, target, calling.output, calling.output_index, calling.device)

    network = network.in_precision(torch.float32)  # small steps are lost in less
    trainable = [name for name, value in network.module.named_parameters() if value.requires_grad]
    if not trainable:
        raise InputError("No parameter of the module requires a gradient, so there is nothing to train.")
    network = network.choose(trainable, take(features, slice(0, _TRIAL_ROWS)))
    predictor = Predictor(reader, network, target, target.usual_decision(), RealRows(checked_rows(X)))
    return UntrainedNetwork(problem.with_stated_rule(predictor), network, features)


def _check_options(model: UserModel, options: Options, uses_encoder: bool) -> None:
    if options.network.tokenizer is not None and not isinstance(model, nn.Module):
        raise InputError("tokenizer= needs the torch module that reads its tokens, as model=.")
    is_default_text_model = uses_encoder and model is None
    if options.text.finetune and not is_default_text_model:
        raise InputError(
            "finetune=True tunes the default text model. Your own module trains whatever requires a gradient."
        )
    used = option_names(TrainingOptions) + _CALLING_OPTIONS
    if uses_encoder:
        used += option_names(TextOptions)
    options.refuse_unused("a network", used)


def _module(model: UserModel, features: Features, outputs: int, reads_embeddings: bool) -> nn.Module:
    """Return the user's module, the one that their function builds, or the default one."""
    if isinstance(model, nn.Module):
        return model
    if len(features.shape) != 2:
        raise InputError("There is no default network for this input. Pass a torch module as model=.")
    width = features.shape[1]
    if not callable(model):
        units = width if reads_embeddings else TABLE_UNITS
        return head(width, units, outputs)
    module = model(width)
    if not isinstance(module, nn.Module):
        raise InputError("model must be a torch module, or a function from the number of features to one.")
    return module


def _reader(problem: Problem, tokenizer: TokenizerLike | None) -> Reader:
    """A user's own module reads numbers as they are. Other tables are standardised and one-hot encoded."""
    X = problem.training.X
    if isinstance(X, LazyRows) or not is_table(X):
        return module_reader(problem.model, X, tokenizer)
    is_numeric = all(pd.api.types.is_numeric_dtype(dtype) for dtype in pd.DataFrame(X[:1]).dtypes)
    if not isinstance(problem.model, nn.Module) or not is_numeric:
        return TableEncoder.fit(X, "dense", problem.off_limits, problem.other_features, problem.training.clusters)
    if isinstance(X, np.ndarray) and not problem.off_limits:
        return AsGiven.fit(X)
    return TableEncoder.fit(X, "raw", problem.off_limits)
