"""`drivers`."""

from dataclasses import replace

import numpy as np
import pandas as pd

from fairfront.api.request import seed_of
from fairfront.auditing.drivers import MOST_ROWS, DriverOptions, drivers_table
from fairfront.core.columns import plain, to_numpy
from fairfront.core.findings import Assume, read_statements
from fairfront.core.grouping import Bins, Grouping, Unknown
from fairfront.core.joint_groups import JointGroups
from fairfront.core.labels import TASKS
from fairfront.core.target import Binary, Classes, Number, Target
from fairfront.core.types import ColumnLike, DeviceLike, FeaturesLike, GroupsLike, Label, UserModel
from fairfront.data.rows import CodedRows, Features, as_features, take
from fairfront.errors import InputError, check_choice
from fairfront.models.adapt import NetworkOptions, adapt, booster_of, is_module, task_of
from fairfront.models.expectations import column_count
from fairfront.models.predictor import Predictor
from fairfront.models.scikit import final_step, with_final_step
from fairfront.optional import without_autocast
from fairfront.results.front import Front
from fairfront.results.point import Point


@without_autocast()
def drivers(
    model: Point | UserModel,
    X: FeaturesLike,
    *,
    sensitive_features: GroupsLike,
    reference: Label | None = None,
    sample_weight: ColumnLike = None,
    pos_label: Label | None = None,
    task: str | None = None,
    bins: Bins | None = None,
    min_group_size: float | None = None,
    small_groups: str = "merge",
    unknown: Unknown | None = None,
    assume: Assume = None,
    max_rows: int = MOST_ROWS,
    output: str = "logits",
    output_index: int | str | None = None,
    device: DeviceLike = None,
    random_state: int = 0,
) -> pd.DataFrame:
    """Each feature's part in the difference between each group's mean score and the reference's.

    Args:
        model: A `Point`, or any fitted model that `repair` takes.
        X, sensitive_features: The rows to explain, and their groups. No labels are needed.
        reference: The group that the others are compared with. By default, the largest.
        sample_weight: The rows' weights in the means.
        pos_label: The label whose log-odds are explained. By default, the second of the model's two classes.
        task: `"multiclass"` or `"regression"`, for a function or a module that does not say which.
        bins, min_group_size, small_groups, unknown: How groups are formed, as in `audit`.
        assume: As in `Point.predict`.
        max_rows: With more rows, the groups' differences are measured on all, and shared out from a sample.
        output, output_index, device: How a torch module is read, as in `repair`.
        random_state: Seeds every sample.

    Returns:
        A table of the columns of `X` by groups. Each of its columns sums to that group's mean score less the
        reference's: in log-odds for a binary classifier, and for a regressor in the label's unit, or in its log
        under a log link. With several classes, the columns are (class, group). Its `attrs` give the `reference`,
        the `unit`, how many `rows` were explained, and whether the `contributions` were exact or sampled.

    Example:
        >>> model = LogisticRegression().fit(X, y)
        >>> table = ff.drivers(model, X, sensitive_features=sex)
        >>> means = pd.Series(model.decision_function(X)).groupby(np.asarray(sex)).mean()
        >>> bool(np.allclose(table.sum(), means - means[table.attrs["reference"]]))
        True
    """
    if isinstance(model, Front):
        raise InputError("Drivers are of one model. Pass a point, such as front.select() or front[0].")
    X = as_features(X)
    network = NetworkOptions(output=output, output_index=output_index, device=device)
    if network != NetworkOptions() and not is_module(model):
        raise InputError("Only a torch module takes output=, output_index= or device=. Leave that out.")
    point = getattr(model, "point_", model)  # that of a fitted estimator of ours
    predictor = point.predictor if isinstance(point, Point) else _adapted(model, X, task, network)
    if isinstance(point, Point):
        X = as_features(point.without_markers(X))
    grouping = Grouping(bins, min_group_size, small_groups, unknown)
    options = DriverOptions(
        reference, sample_weight, pos_label, grouping, max_rows, seed_of(random_state), read_statements(assume)
    )
    return drivers_table(predictor, X, sensitive_features, options)


def _adapted(model: UserModel, X: Features, task: str | None, network: NetworkOptions) -> Predictor:
    stated_task = task or task_of(model)
    last = final_step(model)
    target = _own_target(last, X, stated_task or Binary.task)
    if type(last).__name__ == "VotingClassifier" and len(getattr(last, "estimators_", [])) == 1:
        model = with_final_step(model, last.estimators_[0])  # a point's model may come so, to name its labels
    size = X.shape[0]
    rows = CodedRows(X, np.zeros(size, dtype=np.int8), JointGroups.none(size), np.ones(size), np.arange(size), target)
    try:
        predictor = adapt(model, rows, [], network, fitted_on_codes=True)
    except InputError as error:
        if stated_task or hasattr(last, "fit") or booster_of(last):
            raise
        hint = 'If it is no binary classifier, pass task="regression" or "multiclass" (--task).'
        raise InputError(f"{error} {hint}") from error
    return replace(predictor, model=predictor.base.by_scores_alone())


def _own_target(model: UserModel, X: Features, task: str) -> Target:
    """Without labels, the classes are the model's own, or else the numbers of its outputs."""
    check_choice("task", task, TASKS)
    if task == Number.task:
        return Number()
    classes = getattr(model, "classes_", None)
    if task == Binary.task:
        return Binary([0, 1] if classes is None else list(map(plain, classes)))
    return Classes(list(map(plain, range(_outputs(model, X)) if classes is None else classes)))


def _outputs(model: UserModel, X: Features) -> int:
    if is_module(model):
        return [layer.out_features for layer in model.modules() if hasattr(layer, "out_features")][-1]
    if booster := booster_of(model):
        return booster.scores(np.zeros((1, column_count(model) or 0))).shape[1]
    if callable(model):
        return np.shape(to_numpy(model(take(X, slice(0, 2)))))[-1]
    return 0
