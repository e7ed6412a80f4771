"""scikit-learn's estimators as plain records, and as skops files."""

from importlib import import_module
from pathlib import Path

from fairfront.core.types import Json, UserModel
from fairfront.errors import InputError
from fairfront.io.records import is_plain
from fairfront.models.scikit import LINEAR_REGRESSORS
from fairfront.optional import is_instance

_PLAIN_ESTIMATORS = {
    "LogisticRegressionCV": "sklearn.linear_model",
    "LogisticRegression": "sklearn.linear_model",
    **dict.fromkeys(LINEAR_REGRESSORS, "sklearn.linear_model"),
    "MLPClassifier": "sklearn.neural_network",
    "MLPRegressor": "sklearn.neural_network",
    "LabelEncoder": "sklearn.preprocessing",
    "LabelBinarizer": "sklearn.preprocessing",
    "LGBMClassifier": "lightgbm",
    "LGBMRegressor": "lightgbm",
    "XGBClassifier": "xgboost",
    "XGBRegressor": "xgboost",
}
"""The modules of the estimators whose state is plain numbers and text. The first class that fits is the one saved."""


def estimator_record(estimator: UserModel) -> Json | None:
    """The estimator, attribute by attribute, or None if it is not of a plain class."""
    name = next((name for name, module in _PLAIN_ESTIMATORS.items() if is_instance(estimator, module, name)), None)
    if name is None:
        return None
    state = {}
    parts = {}
    for key, value in estimator.__dict__.items():
        if is_plain(value):
            state[key] = value
        elif part := estimator_record(value):
            parts[key] = part
    return {"class": name, "state": state, "parts": parts}


def estimator_from(record: Json | None) -> UserModel:
    if record is None:
        return None
    module = import_module(_PLAIN_ESTIMATORS[record["class"]])
    estimator = getattr(module, record["class"])()
    parts = {key: estimator_from(part) for key, part in record["parts"].items()}
    estimator.__dict__.update(record["state"] | parts)
    if hasattr(estimator, "_get_loss"):  # a generalised linear model keeps its link in an object that `fit` makes
        estimator._base_loss = estimator._get_loss()
    return estimator


def write_skops(estimator: UserModel, path: Path) -> UserModel:
    """Write the estimator, and return what skops reads back."""
    import skops.io

    if path.suffix.lower() != ".skops":
        raise InputError(f"A {type(estimator).__name__} is exported as .skops or .onnx, not as {path.suffix!r}.")
    try:
        skops.io.dump(estimator, path)
        return skops.io.load(path, trusted=skops.io.get_untrusted_types(file=path))  # the file is our own
    except Exception as error:  # a step may hold anything
        raise InputError(f"skops cannot write this model and read it back: {error}") from error
