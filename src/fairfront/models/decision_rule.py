"""What is written beside an exported file, so that its scores can be turned into the point's decisions."""

import pandas as pd

from fairfront.core.links import Link
from fairfront.core.target import Number
from fairfront.core.types import Json
from fairfront.data.encoding import TableEncoder
from fairfront.models.predictor import Predictor

_ENCODING_FIELDS = ("name", "kind", "reason", "categories", "mean", "scale", "gaps")
_TREE_ENCODING = (
    "Each column that is not unused is one float32 feature, in this order. A category is its position in categories, "
    "a date is its days since 1970, and a gap or any other category is NaN."
)


def encoding_record(encoder: TableEncoder) -> Json:
    columns = [{key: getattr(column, key) for key in _ENCODING_FIELDS} for column in encoder.schema.columns]
    record = {"columns": columns, "layout": encoder.layout, "named": encoder.schema.named}
    return record | {"rule": _TREE_ENCODING} if encoder.layout == "trees" else record


def decision_record(predictor: Predictor) -> Json:
    target = predictor.target
    is_raw = predictor.base.returns_scores
    record: Json
    if binary := predictor.binary:
        source = "The sigmoid of the model's one logit, or the softmax of its two," if is_raw else "The model"
        heads = list(predictor.base.scored_heads)
        if heads:
            head = "the head" if len(heads) == 1 else "the highest of the heads"
            source = f"{'The sigmoid of' if is_raw else 'The output of'} {head} whose position is in heads"
        record = {
            "rule": f"{source} gives the probability of classes[1], which is the decision where that is above cut.",
            **({"heads": heads} if heads else {}),
            "classes": target.classes,
            "cut": binary.decision.cut_probability,
            **({"logit_cut": binary.decision.cut} if is_raw else {}),
            "positive": target.pos_label,
            "threshold": binary.threshold,
        }
    elif target.has_decisions:
        record = {
            "rule": "The model scores each of classes. The first highest is the decision.",
            "classes": target.classes,
        }
    elif is_raw and isinstance(target, Number) and target.link is Link.LOG:
        record = {"rule": "The exponential of the model's output is the predicted number.", "link": Link.LOG.value}
    else:
        record = {"rule": "The model gives the predicted number."}
    if predictor.takes_offset:
        record["offset"] = predictor.base.offset_rule
    if pd.notna(predictor.base.missing):  # XGBoost's files do not keep it
        record["missing"] = predictor.base.missing
    return record
