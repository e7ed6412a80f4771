"""The untrained network, and the reader that makes its features."""

from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import nn

from fairfront.data.datasets import LazyRows
from fairfront.data.encoding import AsGiven, TableEncoder
from fairfront.data.rows import is_table, is_text, take
from fairfront.data.text import Tokens, load_encoder
from fairfront.errors import InputError
from fairfront.methods.problem import Options, Problem
from fairfront.methods.text import TextOptions
from fairfront.models.adapt import NetworkOptions, module_reader
from fairfront.models.base import Reader
from fairfront.models.checks import checked_rows
from fairfront.models.predictor import Predictor, RealRows
from fairfront.models.torch.defaults import TABLE_UNITS, TextClassifier, head
from fairfront.models.torch.network import Network


def untrained(problem: Problem, options: Options) -> tuple[Predictor, Any]:
    """The network behind its reader, and the training features. The model is None, a module, or `width -> module`."""
    X, model, seed = problem.training.X, problem.model, problem.seed
    target = problem.training.target
    outputs = target.observed(problem.training.y[:1]).shape[1]
    given = options.take(NetworkOptions, "output", "output_index", "tokenizer", "device")
    if given.tokenizer is not None and not isinstance(model, nn.Module):
        raise InputError("tokenizer= needs the torch module that reads its tokens, as model=.")
    text = options.take(TextOptions) if is_text(X) and given.tokenizer is None else None
    finetune = bool(text and text.finetune)
    if options.left.get("finetune") or (finetune and model is not None):
        raise InputError(
            "finetune=True tunes the default text model. Your own module trains whatever requires a gradient."
        )
    options.refuse_rest("a network")
    embedder = text and text.embedder(problem, given.device)
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        if embedder and finetune:
            encoder = load_encoder(embedder.encoder, "cpu")
            model = TextClassifier(encoder[0].auto_model, outputs)
            reader: Reader = Tokens(encoder.tokenizer, embedder.column, encoder.max_seq_length)
        else:
            reader = embedder or _reader(problem, given.tokenizer)
        features = reader(X)
        if not isinstance(model, nn.Module):
            if len(features.shape) != 2:
                raise InputError("There is no default network for this input. Pass a torch module as model=.")
            width = features.shape[1]
            model = model(width) if callable(model) else head(width, width if embedder else TABLE_UNITS, outputs)
            if not isinstance(model, nn.Module):
                raise InputError("model must be a torch module, or a function from the number of features to one.")
        network = Network.of(model, features, target, given.output, given.output_index, given.device)
    network = network.in_precision(torch.float32)  # small steps are lost in less
    trainable = [name for name, value in network.module.named_parameters() if value.requires_grad]
    if not trainable:
        raise InputError("No parameter of the module requires a gradient, so there is nothing to train.")
    network = network.choose(trainable, take(features, slice(0, 16)))
    predictor = Predictor(reader, network, target, target.usual_decision(), RealRows(checked_rows(X)))
    return problem.deciding(predictor), features


def _reader(problem: Problem, tokenizer: Any) -> Reader:
    """A user's own module reads numbers as they are. Other tables are standardised and one-hot encoded."""
    model, X, off_limits, others = problem.model, problem.training.X, problem.off_limits, problem.others
    if isinstance(X, LazyRows) or not is_table(X):
        return module_reader(X, tokenizer)
    numeric = all(pd.api.types.is_numeric_dtype(dtype) for dtype in pd.DataFrame(X[:1]).dtypes)
    if not (isinstance(model, nn.Module) and numeric):
        return TableEncoder.fit(X, "dense", off_limits, others)
    return AsGiven.fit(X) if isinstance(X, np.ndarray) and not off_limits else TableEncoder.fit(X, "raw", off_limits)
