"""The options for text that nothing of the user's reads itself."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fairfront.data.text import DEFAULT_ENCODER, Embedder
from fairfront.methods.problem import Problem


@dataclass(frozen=True)
class TextOptions:
    encoder: Any = DEFAULT_ENCODER
    finetune: bool = False

    def embedder(self, problem: Problem, device: Any) -> Embedder:
        from fairfront.models.torch.devices import pick_device

        name = str(Path(self.encoder).resolve() if Path(self.encoder).is_dir() else self.encoder)
        embedder = Embedder(name, problem.training.X.name, str(pick_device(device)))
        for X in [] if self.finetune else [problem.training.X, *problem.others]:
            embedder.remember(X)
        return embedder
