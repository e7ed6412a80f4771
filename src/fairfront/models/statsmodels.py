"""The adapter for statsmodels' results of a Logit, a GLM, a Poisson regression or least squares."""

import json
import re
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np
import pandas as pd
import statsmodels.api as sm
from statsmodels.base.model import Results
from statsmodels.base.wrapper import ResultsWrapper

from fairfront.core.links import GAMMA_POWER, NORMAL_POWER, POISSON_POWER, Link
from fairfront.core.target import Binary, Number, Target
from fairfront.core.types import ColumnName, Json, UserModel
from fairfront.data.rows import Features, as_matrix, probe_rows
from fairfront.errors import InputError, listing
from fairfront.models.base import Differentiable, Reader, TrainingLoss, dense, loss_derivatives, require_supplied
from fairfront.models.layers import Layer, LayerJacobian

if TYPE_CHECKING:
    from fairfront.models.onnx.graph import Graph

_LINKS = {"identity": Link.IDENTITY, "log": Link.LOG, "logit": Link.LOGIT}
_POWERS = {"Gaussian": NORMAL_POWER, "Poisson": POISSON_POWER, "Gamma": GAMMA_POWER, "InverseGaussian": 3.0}
_CONSTANT = "const"
"""The name that `add_constant` gives its column."""
_STATEFUL_TERM = re.compile(r"\b(center|standardize|scale|poly|bs|cr|cs|cc|te)\s*\(")
"""Those of patsy and of formulaic."""


class _Family(NamedTuple):
    link: Link
    power: float | None


def _family_of(model: UserModel) -> _Family | None:
    """None for a model that is not linear under a link that fairfront has."""
    if isinstance(model, sm.GLM):
        link = _LINKS.get(type(model.family.link).__name__.lower())
        power = getattr(model.family, "var_power", _POWERS.get(type(model.family).__name__))
        return None if link is None else _Family(link, power)
    families = {
        sm.Logit: _Family(Link.LOGIT, None),
        sm.Poisson: _Family(Link.LOG, POISSON_POWER),
        sm.OLS: _Family(Link.IDENTITY, NORMAL_POWER),
        sm.WLS: _Family(Link.IDENTITY, NORMAL_POWER),
    }
    return families.get(type(model))


@dataclass(frozen=True, eq=False)
class Coefficients(Differentiable):
    kind = "statsmodels"

    values: np.ndarray
    names: list[str]
    family: _Family
    with_formula: UserModel = None
    """The user's own model, if a formula makes its terms."""
    constant: int | None = None
    """The place of a constant term, which `X` need not have."""
    was_fitted_with_offset: bool = False
    sources: np.ndarray | None = None
    """Shape (terms, columns): the columns that each term is made from."""

    @classmethod
    def reads(cls, model: UserModel) -> bool:
        return isinstance(model, Results | ResultsWrapper) and _family_of(model.model) is not None

    @classmethod
    def of(cls, model: UserModel) -> "Coefficients":
        """`model` is the results of a fit."""
        fitted = model.model
        family = _family_of(fitted)
        assert family is not None
        names = list(map(str, fitted.exog_names))
        has_formula = getattr(fitted, "formula", None) is not None
        return cls(
            values=np.array(model.params, dtype=float),
            names=names,
            family=family,
            with_formula=fitted if has_formula else None,
            constant=names.index(_CONSTANT) if _CONSTANT in names and not has_formula else None,
            was_fitted_with_offset=any(np.any(getattr(fitted, name, None)) for name in ("offset", "exposure")),
        )

    @property
    def task(self) -> str:
        return Binary.task if self.link is Link.LOGIT else Number.task

    def suits(self, target: Target) -> bool:
        return target.task in (self.task, Number.task)

    @property
    def link(self) -> Link:
        return self.family.link

    @property
    def variance_power(self) -> float | None:
        return self.family.power

    @property
    def size(self) -> int:
        return len(self.values)

    @property
    def is_linear(self) -> bool:
        return True

    def input_names(self, columns: list[ColumnName]) -> list[ColumnName]:
        if self.with_formula is not None:
            formula = str(self.with_formula.formula)
            return [name for name in columns if re.search(rf"(?<!\w){re.escape(str(name))}(?!\w)", formula)]
        by_text = {str(name): name for name in columns}
        names = [name for place, name in enumerate(self.names) if place != self.constant or name in by_text]
        was_fitted_on_array = all(name == _CONSTANT or name.lstrip("x").isdigit() for name in names)
        if was_fitted_on_array and not set(names) <= set(by_text):
            return columns
        return [by_text.get(name, name) for name in names]

    def _terms(self, features: Features) -> np.ndarray:
        """The design matrix. Shape (rows, terms)."""
        if self.with_formula is not None:
            return self._terms_of_formula(features)
        matrix = dense(as_matrix(features)).astype(float, copy=False)
        if self.constant is not None and matrix.shape[1] == self.size - 1:
            matrix = np.insert(matrix, self.constant, 1.0, axis=1)
        if matrix.shape[1] != self.size:
            raise InputError(f"The model reads {listing(self.names)}, and X has {matrix.shape[1]} columns.")
        return matrix

    def _terms_of_formula(self, features: Features) -> np.ndarray:
        """A prediction with the identity matrix for its coefficients gives the terms, by statsmodels' own rules."""
        linear = {} if self.link is Link.IDENTITY else {"which": "linear"}
        table = pd.DataFrame(features).reset_index(drop=True)
        try:
            terms = np.asarray(Results(self.with_formula, np.eye(self.size)).predict(table, **linear), float)
        except Exception as error:  # each formula engine has errors of its own
            raise InputError(f"The model's formula cannot read these rows: {error}") from error
        if not np.isfinite(terms).all():
            raise InputError("X holds missing (NaN) or infinite values, which this model cannot read.")
        return terms

    def with_columns_of(self, features: Features) -> Self:
        """The terms that change when a column is shuffled are those that are made from it."""
        table = features if isinstance(features, pd.DataFrame) else pd.DataFrame(dense(as_matrix(features)))
        probe = table.iloc[probe_rows(table, table.columns)]
        before = self._terms(probe)
        changed = []
        for name, column in probe.items():
            shuffled = probe.copy()
            shuffled[name] = column.array.take(np.roll(np.arange(len(probe)), 1))
            changed.append((self._terms(shuffled) != before).any(axis=0))
        return replace(self, sources=np.column_stack(changed))

    def parameters_reading(self, features: np.ndarray) -> np.ndarray | None:
        return None if self.sources is None else self.sources @ features

    def scores(self, features: Features) -> np.ndarray:
        return self._terms(features) @ self.values[:, None]

    def contributions(self, features: Features) -> np.ndarray | None:
        if self.sources is None or self.sources.sum(axis=1).max() > 1:
            return None
        return (self._terms(features) * self.values @ self.sources)[:, None]

    def jacobian(self, features: Features) -> LayerJacobian:
        terms = self._terms(features)
        layer = Layer(terms, None, slice(0, self.size), None)
        return LayerJacobian([layer], self.size, terms @ self.values[:, None], float)

    def moved(self, change: np.ndarray) -> "Coefficients":
        return replace(self, values=self.values + change)

    def training_loss(self, target: Target, y: np.ndarray, weights: np.ndarray) -> TrainingLoss:
        return TrainingLoss(partial(loss_derivatives, target), weights, ridge=0.0)

    def native_input(self, features: Features) -> Features:
        lacks_constant = self.with_formula is None and features.shape[1] < self.size
        return self._terms(features) if lacks_constant else features

    def ask(self, native: UserModel, features: Features, target: Target) -> np.ndarray:
        return np.asarray(native.predict(features if self.with_formula is not None else self._terms(features)))

    def native(self) -> Results:
        """Results that have `params` and `predict`. A repair is no fit, so they have no standard errors."""
        model = self.with_formula
        if model is None:  # a model predicts without its rows, so any will do
            links = sm.families.links
            link = {Link.IDENTITY: links.Identity, Link.LOG: links.Log, Link.LOGIT: links.Logit}[self.link]
            family = sm.families.Binomial() if self.link is Link.LOGIT else sm.families.Gaussian(link())
            model = sm.GLM(np.full(self.size, 0.5), pd.DataFrame(np.eye(self.size), columns=self.names), family)
        return Results(model, pd.Series(self.values, self.names))

    def describe(self) -> str:
        return f"a statsmodels regression with the {self.link} link"

    def write(self, path: Path) -> Results:
        if path.suffix.lower() != ".json":
            raise InputError(f"A statsmodels regression is exported as .json or .onnx, not as {path.suffix!r}.")
        content = {"link": self.link.value, "coefficients": dict(zip(self.names, self.values.tolist()))}
        if self.with_formula is not None:
            content["formula"] = str(self.with_formula.formula)
            if stateful := _STATEFUL_TERM.search(str(content["formula"])):
                raise InputError(
                    f"The formula's {stateful[1]}() remembers something of the training rows, which a file of "
                    "coefficients lacks. Deploy point.model, or make those terms columns before the fit."
                )
        path.write_text(json.dumps(content, indent=1), encoding="utf-8")
        read_back = json.loads(path.read_text(encoding="utf-8"))["coefficients"]
        return replace(self, values=np.array([read_back[name] for name in self.names])).native()

    def to_onnx(self, graph: "Graph", features: str, reader: Reader) -> str:
        if self.with_formula is not None or self.sources is None:
            raise InputError("A formula has no ONNX form. Export its coefficients as .json.")
        weights, intercept = self.values, 0.0
        if self.constant is not None and self.sources.shape[1] < self.size:
            weights, intercept = np.delete(self.values, self.constant), self.values[self.constant]
        return graph.op("Add", graph.op("MatMul", graph.double(features), weights[:, None]), np.float64(intercept))

    @property
    def users_object(self) -> UserModel:
        return None if self.with_formula is None else self.native()

    def record(self) -> Json:
        """A formula is code, so it must be supplied again."""
        return {
            "values": self.values,
            "names": self.names,
            "link": self.link.value,
            "power": self.variance_power,
            "has_formula": self.with_formula is not None,
            "constant": self.constant,
            "sources": self.sources,
        }

    @classmethod
    def from_record(cls, record: Json, supplied: UserModel) -> "Coefficients":
        with_formula = None
        if record["has_formula"]:
            results = require_supplied(supplied, "the statsmodels results that were repaired, for their formula")
            if not cls.reads(results) or cls.of(results).names != record["names"]:
                raise InputError("The model supplied is not the statsmodels regression that was repaired.")
            with_formula = results.model
        family = _Family(Link(record["link"]), record["power"])
        return cls(
            record["values"], record["names"], family, with_formula, record["constant"], False, record["sources"]
        )
