"""A black box whose correction reads texts, through a sentence encoder."""

from dataclasses import replace

import pandas as pd

from fairfront.errors import InputError, check_choice
from fairfront.methods.options import Options
from fairfront.methods.problem import Problem
from fairfront.models.black_box import BlackBox
from fairfront.models.predictor import Predictor

_TELLING_ROWS, _LEAST_WORDS = 100, 4
"""So many cells show whether a column holds sentences, which have more words than a name or an id."""


def text_columns(problem: Problem, options: Options) -> list[str]:
    """The column that `text=` names, if it names one."""
    column, X = options.text.text, problem.training.X
    if column is None:
        return []
    if not isinstance(X, pd.DataFrame):
        raise InputError("text= names a column of a table X. Where X is the texts themselves, leave it out.")
    check_choice("text column", column, [name for name in X.columns if name != problem.model])
    if pd.api.types.infer_dtype(X[column].astype(object)) != "string":
        raise InputError(f"The column {column!r}, which text= names, holds other values than text.")
    return [column]


def reading_texts(predictor: Predictor, problem: Problem, options: Options) -> Predictor:
    """The predictor whose correction reads the texts' embeddings, if it is a black box of texts."""
    model = predictor.base
    if not isinstance(model, BlackBox) or (model.embedder is None and options.text.text is None):
        return predictor
    if options.repair.correction_features is not None or options.repair.monotone:
        raise InputError("A correction that reads texts takes neither correction_features= nor monotone=.")
    embedder = options.text.embedder(problem, options.network.device)
    return predictor.with_model(replace(model, encoder=None, embedder=embedder))


def notes_on_unread_texts(predictor: Predictor, problem: Problem) -> list[str]:
    """Texts all differ, as ids do, so a correction reads none unasked."""
    model, X = predictor.base, problem.training.X
    if not isinstance(model, BlackBox) or model.embedder or not isinstance(X, pd.DataFrame):
        return []
    words = {
        name: X[name].head(_TELLING_ROWS).astype(str).str.split().str.len().median() for name in problem.off_limits
    }
    return [
        f"If {name!r} holds the texts that were scored, name it in text= (--text), and the correction will read them."
        for name, count in words.items()
        if count >= _LEAST_WORDS
    ]
