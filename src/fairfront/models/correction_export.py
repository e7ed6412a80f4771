"""Writing a black box's correction as a file of its own, with the rule that joins it to the user's score."""

import re
from pathlib import Path

import lightgbm
import numpy as np

from fairfront.core.columns import to_numpy
from fairfront.core.links import Link
from fairfront.core.target import Number
from fairfront.core.types import Json
from fairfront.data.rows import Features
from fairfront.errors import InputError
from fairfront.models.black_box import BlackBox
from fairfront.models.checks import disagreement
from fairfront.models.corrections import TreeDirections
from fairfront.models.decision_rule import decision_record, encoding_record
from fairfront.models.lightgbm_text import tree_texts, with_leaf_values, with_rounded_ranges, with_tree_texts
from fairfront.models.pipelines import PipelineReader
from fairfront.models.predictor import Predictor

_JOINS = {
    "logit": "score = log(p / (1 - p)) + correction, where p is your model's output, kept clip away from 0 and 1.",
    "log": "score = log(p) + correction, where p is your model's output, and at least clip.",
    "identity": "score = your model's output + correction.",
}
_WITHIN_BOUNDS = " The score stays within bounds, or no further outside them than your model's output is."


def correction_of(model: BlackBox) -> TreeDirections:
    if model.correction is None:
        raise InputError("This point is your own model, with no correction, so there is nothing to export.")
    if model.embedder is not None:
        raise InputError("A correction that reads texts needs its encoder, so it has no export. Save the front.")
    return model.correction


def joining_link(predictor: Predictor) -> Link:
    """What turns the black box's own answers into the scores that its correction is added to."""
    model, target = predictor.base, predictor.target
    assert isinstance(model, BlackBox)
    if isinstance(target, Number):
        return target.link
    if model.margins:
        return Link.IDENTITY
    return Link.LOGIT if target.outputs == 1 else Link.LOG


def own_answers(predictor: Predictor, features: Features) -> np.ndarray:
    """What the user's model gives, as an export takes it: for two classes, the second's. Shape (rows, outputs)."""
    assert isinstance(predictor.base, BlackBox)
    answers = np.asarray(to_numpy(predictor.base.answers(features)), dtype=float)
    return answers.reshape(features.shape[0], -1)[:, -predictor.target.outputs :]


def write_correction(predictor: Predictor, path: Path) -> dict[str, Json]:
    """Write a LightGBM file, check it by its own rule, and return the records that go beside it."""
    model = predictor.folded
    assert isinstance(model, BlackBox)
    if path.suffix.lower() != ".txt":
        raise InputError(
            f"The correction of {model.describe()} is exported as a LightGBM file (.txt) or as .onnx, not as "
            f"{path.suffix!r}. It is then added to that model's own score."
        )
    path.write_text(_lightgbm_text(correction_of(model)), encoding="utf-8")
    _check(predictor, model, lightgbm.Booster(model_file=path))

    link = joining_link(predictor)
    is_behind_steps = isinstance(predictor.reader, PipelineReader)
    decision = decision_record(predictor) | {
        "join": _JOINS[link] + (_WITHIN_BOUNDS if model.bounds else ""),
        "rule": _rule(predictor),
        "link": link.value,
        "clip": model.clip if predictor.target.has_decisions else 0.0,
        "bounds": model.bounds,
        "output": model.score_column if model.estimator is None else model.method,
        "reads": "what the pipeline's steps give its last one" if is_behind_steps else "what your model reads",
    }
    return {"decision": decision} | ({"encoding": encoding_record(model.encoder)} if model.encoder else {})


def _rule(predictor: Predictor) -> str:
    if predictor.binary:
        return "The decision is classes[1] where 1 / (1 + exp(-score)) is above cut."
    if predictor.target.has_decisions:
        return "The decision is the first of classes with the highest score."
    return "The predicted number is the inverse of link, at the score."


def _lightgbm_text(correction: TreeDirections) -> str:
    """One model, whose raw scores are the correction of each output."""
    texts = [ensemble.model_to_string() for ensemble in correction.ensembles]
    structures = [tree for text in texts for tree in tree_texts(text)]
    values = correction.by_tree(correction.values)
    trees = [with_leaf_values(tree, of_output) for tree, leaves in zip(structures, values) for of_output in leaves.T]
    outputs = correction.values.shape[1]
    text = re.sub(r"^objective=.*\n", "", with_tree_texts(texts[0], trees), flags=re.MULTILINE)
    text = re.sub(r"^(num_class|num_tree_per_iteration)=1$", rf"\1={outputs}", text, flags=re.MULTILINE)
    return with_rounded_ranges(text)


def _check(predictor: Predictor, model: BlackBox, read_back: lightgbm.Booster) -> None:
    """Follow the written rule, from the user's own answers and the file."""
    target = predictor.target
    for X, scores in predictor.trials():
        features = predictor.reader(X)
        answers = own_answers(predictor, features)
        link = joining_link(predictor)
        if target.has_decisions and link is not Link.IDENTITY:
            answers = answers.clip(model.clip, 1 - model.clip if link is Link.LOGIT else 1)
        added = read_back.predict(model.matrix(features)).reshape(answers.shape)
        joined = model.corrected(link.scores(answers), added)
        if fault := disagreement(predictor, scores, target.expected(joined), predictor.labels(joined)):
            raise InputError(
                f"Added to the model's own score, the exported correction {fault} than its point, as it does if the "
                "model's predict has a rule of its own. Save the front, and deploy that."
            )
