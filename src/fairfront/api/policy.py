"""`load_policy`."""

import os
from collections.abc import Collection
from pathlib import Path

from fairfront.core.attributes import Memberships, Probabilities
from fairfront.core.types import Json
from fairfront.errors import InputError, listing
from fairfront.io.policy_file import PolicyFile, read_policy_file, with_max_unknown

_ARGUMENTS = {
    **{name: name for name in ("task", "favorable", "favorable_rate", "label_threshold", "confidence", "assume")},
    **{name: name for name in ("bins", "min_group_size", "small_groups", "unknown")},
    "weight": "sample_weight",
    "cluster": "clusters",
    "positive": "pos_label",
    "positive_decision": "positive_decisions",
}
"""By a policy's setting. The others name the label, or say how a file is read."""
_CHANGING_ROWS = ("drop_label", "missing")


def load_policy(path: str | os.PathLike[str], *, skip: Collection[str] = ()) -> Json:
    """Read a policy file as keyword arguments for `audit`, `train` or `repair`.

    Args:
        path: The TOML file that `--policy` takes. Settings that name columns, such as `weight`, then need `data=`.
        skip: Settings to leave out: those that you have applied to the rows yourself, or for `train` and `repair`,
            `confidence` and `positive_decision`, which only an audit takes.

    Returns:
        A dict with `constraints`, and the policy's other settings under the names of their arguments.

    Example:
        >>> _ = open("policy.toml", "w").write('[[constraint]]\\ncriterion = "demographic_parity"\\nmax_gap = 0.5')
        >>> ff.audit(y_pred=y, sensitive_features=sex, **ff.load_policy("policy.toml")).verdict
        'met'
    """
    policy = read_policy_file(Path(path))
    left_out = [skip] if isinstance(skip, str) else skip
    settings = {name: value for name, value in policy.as_written.items() if name not in left_out}
    if unapplied := [name for name in _CHANGING_ROWS if name in settings]:
        raise InputError(
            f"The policy's {listing(unapplied)} change the rows as a file is read. Make those changes to your rows, "
            f"and pass skip={unapplied}."
        )

    arguments = {_ARGUMENTS[name]: value for name, value in settings.items() if name in _ARGUMENTS}
    if isinstance(confidence := arguments.get("confidence"), str):
        arguments["confidence"] = None if confidence.lower() == "none" else float(confidence)
    if (
        isinstance(positive := arguments.get("pos_label"), list)
        and len(positive) == 1
        and "label_threshold" in settings
    ):
        arguments["pos_label"] = positive[0]
    if "probability" in settings or "membership" in settings:
        arguments["sensitive_features"] = _attributes(policy, settings)

    arguments["constraints"] = with_max_unknown(policy.constraints, settings.get("max_unknown"))
    return arguments


def _attributes(policy: PolicyFile, settings: Json) -> Json:
    """Each attribute, by the names of its columns."""
    named = [name for each in policy.constraints for name in (*each.columns, each.within) if name is not None]
    attributes: Json = {str(name): name for name in named}
    for name, columns in settings.get("probability", {}).items():
        attributes[name] = Probabilities([columns] if isinstance(columns, str) else columns)
    for name, columns in settings.get("membership", {}).items():
        columns = [columns] if isinstance(columns, str) else columns
        attributes[name] = Memberships(columns, background=settings.get("background", False))
    return attributes
