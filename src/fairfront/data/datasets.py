"""Inputs that are read a batch at a time, so that memory does not grow with their size."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fairfront.core.columns import to_numpy
from fairfront.errors import InputError
from fairfront.optional import is_instance

LABEL_KEYS = ("labels", "label")
GROUP_KEYS = ("sensitive_features", "group")


@dataclass(frozen=True)
class LazyRows:
    """Some rows of a map-style torch `Dataset`.

    An item is an input, `(input, label)`, `(input, label, group)`, or a dict of the module's keyword
    arguments in which `LABEL_KEYS` and `GROUP_KEYS` are not inputs.
    """

    dataset: Any
    rows: np.ndarray
    collate: Callable[[list[Any]], Any]
    batch_size: int = 64
    lengths: np.ndarray | None = None
    """Of each item of the dataset, if batches are padded to their longest."""

    @classmethod
    def of(cls, source: Any) -> "LazyRows":
        from torch import Tensor
        from torch.utils import data

        loader = source if isinstance(source, data.DataLoader) else data.DataLoader(source, batch_size=64)
        if isinstance(loader.dataset, data.IterableDataset):
            raise InputError(
                "An IterableDataset has no row order to match labels and scores to. "
                "Use a Dataset with __len__ and __getitem__."
            )
        if loader.batch_sampler is None:
            raise InputError("The DataLoader must make the batches itself. Give it a batch_size.")
        sampler = getattr(loader.batch_sampler, "sampler", None)
        chosen = sampler.indices if isinstance(sampler, data.SubsetRandomSampler) else sampler
        dataset: Any = loader.dataset
        rows = np.asarray(chosen if isinstance(chosen, Sequence | np.ndarray | Tensor) else range(len(dataset)))
        while type(dataset) is data.Subset:  # so that two subsets which share rows are seen to
            dataset, rows = dataset.dataset, np.asarray(dataset.indices)[rows]
        return cls(dataset, rows, loader.collate_fn, getattr(loader.batch_sampler, "batch_size", 64))

    @property
    def shape(self) -> tuple[int]:
        return (len(self.rows),)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, rows: Any) -> "LazyRows":
        return replace(self, rows=self.rows[rows])

    def inputs(self) -> Any:
        """These rows' inputs, as one batch."""
        batch = self._batch()
        if isinstance(batch, Mapping):
            return {key: value for key, value in batch.items() if key not in LABEL_KEYS + GROUP_KEYS}
        return batch[0] if isinstance(batch, list | tuple) else batch

    def labels(self) -> np.ndarray:
        return self._column(1, LABEL_KEYS, "label. Pass y")

    def groups(self) -> np.ndarray:
        return self._column(2, GROUP_KEYS, "group. Pass sensitive_features")

    def _batch(self) -> Any:
        rows, together = self.rows.tolist(), getattr(self.dataset, "__getitems__", None)
        return self.collate(together(rows) if together else [self.dataset[row] for row in rows])

    def _column(self, place: int, keys: tuple[str, ...], lacking: str) -> np.ndarray:
        parts = []
        for start in range(0, len(self), self.batch_size):
            batch = self[start : start + self.batch_size]._batch()
            if isinstance(batch, Mapping):
                found = [batch[key] for key in keys if key in batch]
            else:
                found = list(batch[place:]) if isinstance(batch, list | tuple) else []
            if not found:
                raise InputError(f"The Dataset's items hold no {lacking}, in the Dataset's order.")
            parts.append(np.array(to_numpy(found[0])))
        return np.concatenate(parts)


def by_length(features: Any, rows: slice = slice(None)) -> tuple[Any, Any]:
    """The order of these rows that wastes least on padding, and the one that undoes it."""
    if not isinstance(features, LazyRows) or features.lengths is None:
        return slice(None), slice(None)
    order = np.argsort(features.lengths[features.rows[rows]], kind="stable")
    return order, np.argsort(order)


def is_dataset(X: Any) -> bool:
    return is_instance(X, "torch.utils.data", "Dataset") or is_instance(X, "torch.utils.data", "DataLoader")
