"""What the adapters need of a `Steering`, which lies in a later layer."""

from collections.abc import Callable, Iterable
from typing import NamedTuple, Protocol

import numpy as np
import pandas as pd
import torch

from fairfront.core.types import ColumnLike


class SteeredLabels(NamedTuple):
    """Each row's class; or for several heads, a table of 0 and 1 under their names."""

    training: np.ndarray | pd.DataFrame
    validation: np.ndarray | pd.DataFrame | None


class Steers(Protocol):
    @property
    def validates(self) -> bool: ...
    def __len__(self) -> int: ...
    def __call__(self, logits: torch.Tensor, rows: ColumnLike) -> torch.Tensor: ...
    def validate(self, logits: torch.Tensor | np.ndarray) -> None: ...
    def land(
        self,
        parameters: Iterable[torch.Tensor],
        training_logits: Callable[[np.ndarray], torch.Tensor],
        validation_logits: Callable[[], torch.Tensor | np.ndarray],
        batch_size: int,
    ) -> float: ...
    def figures(self) -> dict[str, float]: ...
    def state_dict(self) -> dict[str, torch.Tensor]: ...
    def load_state_dict(self, state: dict[str, torch.Tensor]) -> None: ...
