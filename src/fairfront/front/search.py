"""What a method hands back: candidate models, and what they share."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import groupby

import numpy as np

from fairfront import distributed
from fairfront.core.costs import Costs
from fairfront.core.types import Json
from fairfront.data.rows import CodedRows, Features, take
from fairfront.models.base import Model, Reader, chunks
from fairfront.models.corrections import Corrected, scores_of
from fairfront.models.predictor import Predictor


@dataclass(frozen=True)
class Candidate:
    """A model, and what its method says of it. The fields are those of `Point`."""

    model: Model | Corrected | Predictor
    """A predictor, if it has a reader and a decision of its own."""
    original: bool = False
    label: str = ""
    figures: Json = field(default_factory=dict)
    details: Json = field(default_factory=dict)


@dataclass(frozen=True)
class Search:
    """The outcome of one run of one method."""

    predictor: Predictor
    """The reader, target and decision that the candidates share."""
    candidates: list[Candidate]
    costs: Costs
    settings: Json
    notes: list[str] = field(default_factory=list)
    on_validation: np.ndarray | None = None
    """The candidates' scores on the validation rows, if the method already has them."""
    method: str = ""
    validation: CodedRows | None = None
    """The rows that those scores are of, if they are not the problem's own."""
    untrained: Predictor | None = None
    """The network that the candidates were trained from. It is not among them."""

    @property
    def predictors(self) -> list[Predictor]:
        models = (candidate.model for candidate in self.candidates)
        return [model if isinstance(model, Predictor) else self.predictor.with_model(model) for model in models]

    def validation_scores(self, rows: CodedRows) -> np.ndarray:
        """`on_validation` if the method has them, and otherwise the scores of these rows."""
        return self.scores_on(rows) if self.on_validation is None else self.on_validation

    def scores_on(self, rows: CodedRows) -> np.ndarray:
        """As `scores`, with the rows' offsets."""
        return rows.with_offset(self.scores(rows.X))

    def scores(self, X: Features) -> np.ndarray:
        """Shape (candidates, rows, outputs). Candidates that share a reader read the rows once."""
        scores = []
        for _, sharing in groupby(self.predictors, lambda predictor: id(predictor.reader)):
            predictors = list(sharing)
            scores.append(scores_of_all(predictors[0].reader, [each.model for each in predictors], X))
        return np.concatenate(scores)


def scores_of_all(reader: Reader, models: Sequence[Model | Corrected], X: Features) -> np.ndarray:
    """Shape (models, rows, outputs)."""

    def score(rows: slice) -> np.ndarray:
        return np.hstack([scores_of(models, reader(chunk)) for chunk in chunks(take(X, rows))])

    return distributed.by_rows(score, len(models), X.shape[0])
