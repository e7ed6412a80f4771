"""The user goes on working with the model that was repaired."""

import numpy as np
import pytest
from catboost import CatBoostClassifier
from lightgbm import LGBMClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from xgboost import XGBClassifier

import fairfront as ff
from tests.support import PARITY, three

TRAINING, VALIDATION, HOLDOUT = three()
ROWS = {"validation": VALIDATION, "holdout": HOLDOUT, "constraints": PARITY}


def forest():
    return RandomForestClassifier(5, max_depth=4, random_state=0)


def refit(model):
    model.fit(TRAINING.X[:500] * 3 + 1, 1 - TRAINING.y[:500])


@pytest.mark.parametrize(
    "model",
    [
        make_pipeline(StandardScaler(), LogisticRegression()),
        make_pipeline(StandardScaler(), forest()),
        forest(),
        LGBMClassifier(n_estimators=5, verbose=-1),
        XGBClassifier(n_estimators=5),
        CatBoostClassifier(5, verbose=0, allow_writing_files=False),
    ],
)
def test_a_later_fit_changes_no_point(model, tmp_path):
    model.fit(TRAINING.X, TRAINING.y)
    front = ff.repair(model, **TRAINING.fit, **ROWS, points=3)
    front.save(tmp_path / "front")
    fronts = [front, ff.load(tmp_path / "front", model=model), ff.front_of([model, model.predict_proba], **ROWS)]
    points = [point for each in fronts for point in each]
    before = [point.predict(HOLDOUT.X) for point in points]
    refit(model)
    np.testing.assert_array_equal([point.predict(HOLDOUT.X) for point in points], before)
    np.testing.assert_array_equal(front[-1].model.predict(HOLDOUT.X), before[len(front) - 1])


def test_a_function_whose_model_has_changed_is_refused(tmp_path):
    model = forest().fit(TRAINING.X, TRAINING.y)
    front = ff.repair(lambda X: model.predict_proba(X), **TRAINING.fit, **ROWS, points=3)
    point = front.select(max_gap=0.2)
    refit(model)
    for use in (
        lambda: front.select(max_gap=0.2),
        lambda: front.save(tmp_path / "front"),
        lambda: point.export(tmp_path / "correction.txt"),
        lambda: point.verify(point.predict, HOLDOUT.X),
        lambda: point.model,
    ):
        with pytest.raises(ff.InputError, match="than when the front was made"):
            use()


def test_a_lazy_frame_is_refused_at_prediction():
    import duckdb
    import polars

    point = ff.repair(LogisticRegression().fit(TRAINING.X, TRAINING.y), **TRAINING.fit, **ROWS, points=2)[0]
    table = polars.DataFrame(HOLDOUT.X)
    for frame in (table.lazy(), duckdb.from_arrow(table.to_arrow())):
        with pytest.raises(ff.InputError, match="Collect them first"):
            point.predict(frame)
