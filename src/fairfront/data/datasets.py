"""Inputs that are read a batch at a time, so that memory does not grow with their size."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from fairfront.core.columns import to_numpy, without_mask
from fairfront.core.types import ColumnLike, FeaturesLike
from fairfront.errors import InputError
from fairfront.optional import is_instance

UserDataset: TypeAlias = Any
"""A map-style torch `Dataset`, or anything else that gives an item for a position."""
Item: TypeAlias = Any
"""What a dataset gives for one row."""
Batch: TypeAlias = Any
"""What a collate function makes of several items: a tensor, or a sequence or dict of tensors."""

LABEL_KEYS = ("labels", "label")
GROUP_KEYS = ("sensitive_features", "group")
DEFAULT_BATCH_SIZE = 64
"""For a dataset that comes without a DataLoader. A batch of this many images fits in a small GPU."""


@dataclass(frozen=True)
class LazyRows:
    """Some rows of a map-style torch `Dataset`.

    An item is an input, `(input, label)`, `(input, label, group)`, or a dict of the module's keyword
    arguments in which `LABEL_KEYS` and `GROUP_KEYS` are not inputs.
    """

    dataset: UserDataset
    rows: np.ndarray
    """Positions in the dataset."""
    collate: Callable[[list[Item]], Batch]
    batch_size: int = DEFAULT_BATCH_SIZE
    lengths: np.ndarray | None = None
    """The length of each item of the dataset, if batches are padded to their longest."""

    @classmethod
    def of(cls, source: FeaturesLike) -> "LazyRows":
        """The rows of a `Dataset`, or those that a `DataLoader` draws from, in the dataset's order."""
        from torch import Tensor
        from torch.utils import data

        if isinstance(source, data.DataLoader):
            loader = source
        else:
            loader = data.DataLoader(source, batch_size=DEFAULT_BATCH_SIZE)
        if isinstance(loader.dataset, data.IterableDataset):
            raise InputError(
                "An IterableDataset has no row order to match labels and scores to. "
                "Use a Dataset with __len__ and __getitem__."
            )
        if loader.batch_sampler is None:
            raise InputError("The DataLoader must make the batches itself. Give it a batch_size.")

        dataset: UserDataset = loader.dataset
        sampler = getattr(loader.batch_sampler, "sampler", None)
        chosen = sampler.indices if isinstance(sampler, data.SubsetRandomSampler) else sampler
        lists_rows = isinstance(chosen, Sequence | np.ndarray | Tensor)
        rows = np.asarray(chosen if lists_rows else range(len(dataset)))
        while type(dataset) is data.Subset:  # unwrapped, so that rows which two subsets share can be found
            rows = np.asarray(dataset.indices)[rows]
            dataset = dataset.dataset
        batch_size = getattr(loader.batch_sampler, "batch_size", DEFAULT_BATCH_SIZE)
        return cls(dataset, rows, loader.collate_fn, batch_size)

    @property
    def shape(self) -> tuple[int]:
        return (len(self.rows),)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, rows: slice | np.ndarray | list[int]) -> "LazyRows":
        return replace(self, rows=self.rows[rows])

    def inputs(self) -> Batch:
        """These rows' inputs, as one batch."""
        batch = self._batch()
        if isinstance(batch, Mapping):
            return {key: value for key, value in batch.items() if key not in LABEL_KEYS + GROUP_KEYS}
        return batch[0] if isinstance(batch, list | tuple) else batch

    def labels(self) -> np.ndarray:
        return self._column(place=1, keys=LABEL_KEYS, noun="label", argument="y")

    def groups(self) -> np.ndarray:
        return self._column(place=2, keys=GROUP_KEYS, noun="group", argument="sensitive_features")

    def _batch(self) -> Batch:
        rows = self.rows.tolist()
        get_together = getattr(self.dataset, "__getitems__", None)
        items = get_together(rows) if get_together else [self.dataset[row] for row in rows]
        if type(items) is list:
            items = [_item_without_masks(item) for item in items]
        return self.collate(items)

    def _column(self, place: int, keys: tuple[str, ...], noun: str, argument: str) -> np.ndarray:
        """One field of every item. If the items lack it, the error names it by `noun`, and asks for `argument`."""
        parts = []
        for start in range(0, len(self), self.batch_size):
            batch = self[start : start + self.batch_size]._batch()
            values = _field(batch, place, keys)
            if values is None:
                raise InputError(f"The Dataset's items hold no {noun}. Pass {argument}, in the Dataset's order.")
            parts.append(np.array(without_mask(to_numpy(values))))
        return np.concatenate(parts)


def _field(batch: Batch, place: int, keys: tuple[str, ...]) -> ColumnLike | None:
    """What a dict holds under the first of `keys` that it has, or a sequence at `place`."""
    if isinstance(batch, Mapping):
        return next((batch[key] for key in keys if key in batch), None)
    if isinstance(batch, list | tuple) and place < len(batch):
        return batch[place]
    return None


def _item_without_masks(item: Item) -> Item:
    """Torch would collate the value that lies under a mask, so masked cells become NaN first."""
    if type(item) in (tuple, list):
        for part in item:
            if isinstance(part, np.ma.MaskedArray):
                return type(item)(map(_item_without_masks, item))
    elif type(item) is dict:
        return {key: _item_without_masks(part) for key, part in item.items()}
    elif isinstance(item, np.ma.MaskedArray):
        return without_mask(item)[()]  # a masked scalar becomes a scalar
    return item


def by_length(features: object, rows: slice = slice(None)) -> tuple[slice | np.ndarray, slice | np.ndarray]:
    """The order of these rows that wastes least on padding, and the order that undoes it."""
    if not isinstance(features, LazyRows) or features.lengths is None:
        return slice(None), slice(None)
    order = np.argsort(features.lengths[features.rows[rows]], kind="stable")
    return order, np.argsort(order)


def is_dataset(X: FeaturesLike) -> bool:
    return is_instance(X, "torch.utils.data", "Dataset") or is_instance(X, "torch.utils.data", "DataLoader")
