"""The user's own fitted models, as the candidates of a front."""

from collections.abc import Mapping
from dataclasses import replace

from fairfront.core.costs import Costs
from fairfront.core.findings import Check, Doubt, Finding, Statement, about
from fairfront.core.types import UserModel
from fairfront.errors import InputError, listing
from fairfront.front.search import Candidate, Search
from fairfront.methods.options import Options
from fairfront.methods.problem import Problem
from fairfront.methods.repair import Repair
from fairfront.methods.repairing import refuse_contrary_scores, users_model
from fairfront.methods.solvers import SolverOptions
from fairfront.models.adapt import NetworkOptions, is_module, is_served_pipeline
from fairfront.models.label_order import notes_on_order
from fairfront.models.predictor import Predictor
from fairfront.models.served_pipelines import unpacked


def given_models(models: Mapping[str, UserModel], problem: Problem, network: NetworkOptions) -> Search:
    """Adapt each model. The problem's training rows are its validation rows, since no model is fitted here."""
    has_module = any(is_module(model) or is_served_pipeline(model) for model in models.values())
    if network != NetworkOptions() and not has_module:
        raise InputError(
            "Only a torch module takes output=, output_index=, loss=, tokenizer= or device=. Load each checkpoint "
            "as a model first, and for a Trainer pass trainer.model."
        )
    predictors = {}
    for name, model in models.items():
        with about(f"Of the model {name!r}"):
            predictors[name] = _adapted(model, problem, network)

    first_name, first = next(iter(predictors.items()))
    if others := [name for name, own in predictors.items() if own.target.classes != first.target.classes]:
        raise InputError(
            f"The model {first_name!r} scores the labels in the order {listing(first.target.classes)}, and "
            f"{listing(others)} in another. Pass those as functions that give their probabilities in that order."
        )
    candidates = [Candidate(predictor, label=name) for name, predictor in predictors.items()]
    settings = {"models": ", ".join(f"{name}: {own.base.describe()}" for name, own in predictors.items())}
    notes = [
        f"Of the model {name!r}: {note}"
        for name, own in predictors.items()
        for note in (*own.base.notes, *notes_on_order(own))
    ]
    return Search(first, candidates, problem.costs or Costs(), settings, notes=notes)


def _for_one_model(question: Finding) -> Finding:
    if question.check is not Check.OFFSET:
        return question
    advice = (
        "A statement holds for all the models. If only some have the offset applied to what their predict gives, pass "
        "each of those as a function, such as model.predict."
    )
    return replace(question, text=f"{question.text} {advice}")


def _adapted(model: UserModel, problem: Problem, network: NetworkOptions) -> Predictor:
    try:
        model, network = unpacked(model, network)
        options = Options("front_of", network=network if is_module(model) else NetworkOptions())
        predictor = users_model(replace(problem, model=model), options).predictor
        repair = Repair.of(problem, predictor, SolverOptions())
        if Statement.SCORES_OF_POSITIVE not in problem.stated:
            refuse_contrary_scores(repair)
    except Doubt as doubt:
        raise Doubt([_for_one_model(each) for each in doubt.questions]) from None
    return repair.predictor
