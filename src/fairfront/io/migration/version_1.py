"""Format version 1, which was a graph of objects, as the record of version 2."""

from types import SimpleNamespace as Node
from typing import Any

import numpy as np
import pandas as pd
import safetensors.numpy

from fairfront.io.records import File, fields_of

Record = dict[str, Any]


def from_version_1(content: Record, files: dict[str, bytes]) -> Record:
    root = _graph(content, files)
    old, points, selection = root["record"], root["points"], root["selection"]
    shared = fields_of(old, "columns versions created")
    searches = [{"method": method, "settings": settings} | shared for method, settings in old.settings.items()]
    tables: dict[str, dict[Any, Record]] = {"predictors": {}, "directions": {}, "audits": {}}

    def place(table: str, key: Any, convert: Any) -> int:
        if key not in tables[table]:
            tables[table][key] = convert()
        return list(tables[table]).index(key)

    def audit(node: Node) -> int:
        return place("audits", id(node), lambda: _audit(node))

    def point(node: Node) -> Record:
        reader, model, change = node.predictor.reader, node.predictor.model, node.change
        corrected = model.is_a == "Corrected"
        base = model.base if corrected else model
        return _details(node) | {
            "search": list(old.settings).index(node.method),
            "predictor": place("predictors", id(base), lambda: _predictor(reader, base, node, old.columns)),
            "directions": place("directions", id(model.directions), lambda: _directions(model.directions))
            if corrected
            else None,
            "step": model.step if corrected else None,
            "costs": fields_of(node.goal, "name false_positive false_negative"),
            "threshold": None,
            "original": node.original,
            "validation": audit(node.validation),
            "holdout": audit(node.audit),
            "change": {
                "before": audit(change.before),
                "from_original": node.ray is None,
                "moves": _moments(change.moves),
                "reliance": change.reliance,
                "proxy_auc": change.stand_in,
            },
        }

    record = fields_of(old, "rows notes") | {"searches": searches, "points": list(map(point, points))}
    if selection:
        failure = selection.failure and fields_of(selection.failure, "message least_tolerance group rows_needed")
        tolerance = fields_of(selection.tolerance, "max_gap min_ratio confidence favorable")
        selection = fields_of(selection, "chosen verdicts bounds") | {"tolerance": tolerance, "failure": failure}
    record |= {"checksums": {"labels": old.evidence}, "selection": selection}
    return record | {name: list(table.values()) for name, table in tables.items()}


def _graph(content: Record, files: dict[str, bytes]) -> Any:
    """Each object refers only to earlier ones. A JSON object is a tag with one key."""
    arrays = safetensors.numpy.load(files[content["arrays"]])
    objects: list[Any] = []

    def read(value: Any) -> Any:
        if not isinstance(value, dict):
            return list(map(read, value)) if isinstance(value, list) else value
        ((tag, inner),) = value.items()
        return objects[inner] if tag == "object" else {"float": float, "tuple": tuple, "dict": dict}[tag](read(inner))

    for entry in content["objects"]:
        if entry["kind"] == "array":
            objects.append(arrays[entry["key"]])
        elif entry["kind"] == "strings":
            objects.append(np.array(read(entry["values"]), dtype=object if entry["objects"] else str))
        else:
            parts = {name: read(part) for name, part in entry["fields"].items()}
            if name := parts.get("file"):
                parts["file"] = File(files[name], name[name.index(".") :])
            objects.append(Node(is_a=entry["kind"], **parts))
    return read(content["root"])


def _moments(tally: Node) -> Record:
    """It had no terms for unlabelled rows."""
    rows, sums, own = (
        np.pad(a.reshape(1, -1, 4), [(0, 0), (0, 0), (0, 2)]) for a in (tally.rows, tally.weight, tally.square)
    )
    return {"rows": rows, "sums": sums, "squares": own}


def _audit(audit: Node) -> list[Record]:
    comparison = fields_of(audit, "groups favorable") | {
        "attribute": "group",
        "places": [list(range(len(audit.groups)))],
    }
    return [
        fields_of(audit, "confidence missing_group missing_label notes")
        | {
            "constraint": {"criterion": audit.constraints},
            "comparison": comparison,
            "measured": {"decisions": {"moments": _moments(audit.tally)}},
            "scores": audit.scores and fields_of(audit.scores, "auc auc_error rows weight predicted observed"),
        }
    ]


def _details(point: Node) -> Record:
    if removal := point.removal:
        figures = {"dropped": removal.count, "least_gap": removal.least_gap}
        return {"label": "", "figures": figures, "details": {"dropped": removal.ranking[: removal.count]}}
    if not (ray := point.ray):
        return {"label": "", "figures": {}, "details": {}}
    wanted, reached = ray.reference[0] / ray.reference[1], ray.fairness_scale * ray.fairness_loss / ray.accuracy_loss
    history = pd.DataFrame(point.steps.values, columns=["epoch", "fairness_loss", "accuracy_loss", "kl", "stage"])
    stages = pd.Categorical.from_codes(history.stage.astype(int), point.steps.stages)
    losses = fields_of(ray, "reachable fairness_loss accuracy_loss")
    summary = fields_of(ray, "reference fairness_scale") | losses
    return {
        "label": "({:g}, {:g})".format(*ray.reference) + ("" if ray.reachable else " out of reach"),
        "figures": {"reference": ray.reference, "wanted_ratio": wanted, "reached_ratio": reached} | losses,
        "details": {
            "reference": ray.reference,
            "ray": summary | {"wanted": wanted, "reached": reached, "miss": reached / wanted - 1},
            "history": history.assign(epoch=history.epoch.astype(int), stage=stages).rename_axis("step"),
        },
    }


def _predictor(reader: Node, model: Node, point: Node, descriptions: dict[str, str]) -> Record:
    labels, boosted = point.audit.labels, model.is_a in ("LightGBM", "XGBoost")
    typed = [name for name, how in descriptions.items() if how.startswith("category, passed")] if boosted else []
    target = fields_of(labels, "classes positive_code assumed merged")
    # A tie always went to class 0.
    decision = {
        "probability": point.goal.threshold,
        "label": labels.positive_code,
        "inclusive": not labels.positive_code,
    }
    return {
        "reader": _reader(reader, typed),
        "model": _model(model),
        "coded": None if boosted else {},
        "target": target | {"task": "binary", "label_threshold": 0.5 if labels.shares else None},
        "decision": decision | {"rounding": 5e-13},
        "trial": None,
    }


def _reader(reader: Node, typed: list[str]) -> Record:
    if reader.is_a == "TableEncoder":
        return {"kind": "encoded", "schema": _schema(reader), "layout": reader.layout}
    if reader.is_a == "AsGiven":
        kinds = zip(reader.names or [], reader.kinds or [])
        columns = [
            {
                "name": name,
                "kind": kind,
                "has_common_unlisted": True,
                "dtype": "category" if str(name) in typed else None,
            }
            for name, kind in kinds
        ]
        schema = {"named": True, "columns": columns} if columns else None
        return {"kind": "as given", "schema": schema, "shape": reader.shape, "sparse": False}
    if reader.is_a == "PipelineReader":
        return {"kind": "pipeline", "given": _reader(reader.given, []), "file": None} | vars(reader.pipeline)
    if reader.is_a == "Embedder":
        return {"kind": "embedded"} | fields_of(reader, "encoder column")
    return {"kind": "tokens"} | fields_of(reader.tokenizer, "file options") | fields_of(reader, "column max_length")


def _schema(encoder: Node) -> Record:
    """How many rows had rare categories was not recorded, so no share of new ones is refused."""
    columns = [
        fields_of(c, "name kind reason categories mean scale gaps") | {"has_common_unlisted": True}
        for c in encoder.columns
    ]
    return {"named": encoder.named, "columns": columns}


def _model(model: Node) -> Record:
    if model.is_a == "Network":
        module = {"kind": "torch", "class": model.module.name, "moving": model.moving}
        return (
            module
            | fields_of(model.module, "architecture file")
            | fields_of(model.calling, "output output_index whole_numbers")
        )
    if model.is_a == "BlackBox":
        mark = model.estimator
        known = {"class": mark and mark.name, "schema": model.encoder and _schema(model.encoder)}
        known["trial"] = (_trial_rows(mark.encoder), mark.scores) if mark and mark.scores is not None else None
        usual: Record = {"method": None, "margins": False, "own_rule": None, "float32": False}
        usual |= {"task": "binary", "log_link": False}
        return {"kind": "black box", "score_column": model.score_column} | known | usual
    estimator = {"estimator": _estimator(model.estimator)}
    if model.is_a == "DenseEstimator":
        return {"kind": "dense layers", "last_only": model.last_only} | estimator
    return {"kind": model.is_a.lower(), "file": model.booster.file, "parameters": vars(model).get("params")} | estimator


def _estimator(node: Node | None) -> Record | None:
    if node is None:
        return None
    parts = {key: _estimator(value) for key, value in node.state.items() if isinstance(value, Node)}
    return {"class": node.name, "state": {k: v for k, v in node.state.items() if k not in parts}, "parts": parts}


def _trial_rows(encoder: Node) -> Any:
    """The made-up rows on which a black box's scores were recorded."""
    rows = np.arange(16)
    table = pd.DataFrame(
        {
            column.name: pd.Categorical(np.take(column.categories, rows * place, mode="wrap"))
            if column.kind == "category"
            else column.mean + column.scale * np.sin(rows * place) * (column.kind == "number")
            for place, column in enumerate(encoder.columns, start=1)
        }
    )
    return table if encoder.named else table.to_numpy()


def _directions(directions: Node) -> Record:
    if directions.is_a == "TreeDirections":
        return {"kind": "trees", "files": [ensemble.file for ensemble in directions.ensembles], "values": None}
    return {"kind": "parameters", "vectors": directions.vectors}
