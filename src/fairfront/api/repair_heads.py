"""`repair_heads`."""

from collections.abc import Sequence
from typing import Any

from fairfront.api.repair import repair
from fairfront.core.columns import as_table
from fairfront.core.findings import about
from fairfront.core.types import FeaturesLike, TableLike, UserModel
from fairfront.data.heads import ANY_HEAD, chosen_heads
from fairfront.errors import InputError
from fairfront.models.one_body import one_body
from fairfront.results.heads import HeadFronts


def repair_heads(
    model: UserModel, X: FeaturesLike, y: TableLike, *, heads: Sequence[str] | None = None, **options: Any
) -> HeadFronts:
    """Repair each sigmoid head of a network under the same constraints. Its body reads each text once.

    Args:
        model: A torch module or a `transformers.pipeline`, with a sigmoid head for each label.
        X: The rows that it was trained on.
        y: A table of labels, or with `data=` the names of its columns. They are matched to a Hugging Face model's
            heads by name, and to any other module's in order.
        heads: The columns whose heads are repaired. By default, all of them. The other heads stay as they are.
        options: Those of `repair`, such as `sensitive_features`, `validation` and `constraints`. The labels of the
            validation and holdout rows are tables too. Only the last layer moves, so `parameters` is not among them.

    Returns:
        A front for each head, from which `select` makes one model.

    Example:
        >>> import torch
        >>> module = torch.nn.Linear(X.shape[1], 2)
        >>> module.weight.data = torch.eye(2, X.shape[1])
        >>> def labels(X):
        ...     return pd.DataFrame(X[:, :2] > 0, columns=["late", "large"])
        >>> new = (validation[0], labels(validation[0]), validation[2])
        >>> fronts = ff.repair_heads(module, X, labels(X), sensitive_features=sex, validation=new)
        >>> list(fronts)
        ['late', 'large']
    """
    if unused := options.keys() & {"parameters", "head"}:
        raise InputError(f"repair_heads moves the last layer of each of heads=, so leave {min(unused)}= out.")
    if options.get("data") is None:
        columns = list(map(str, as_table(y, "y").columns))
    else:
        columns = [y] if isinstance(y, str) else list(y)
    names = chosen_heads(heads, columns)
    if ANY_HEAD in names:
        raise InputError(f'The decision that some head fires has one front. Call repair with head="{ANY_HEAD}".')

    fronts = {}
    with one_body():
        for name in names:
            with about(f"Of the head {name!r}"):
                fronts[name] = repair(model, X, y, head=name, **options)
                if fronts[name][0].predictor.base.moves_several_heads:
                    raise InputError(
                        "The network does not end in a linear layer in which each head has weights of its own, so a "
                        "repair of one head might move the others. Steer its training instead, or repair one head."
                    )
    return HeadFronts(fronts)
