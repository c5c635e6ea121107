"""A run's resumable state, as one safetensors file that is replaced in a single step."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.optim import Optimizer

from mien.training.errors import TrainingError

CHECKPOINT = "checkpoint.safetensors"


@dataclass
class Position:
    step: int = 0
    seconds: float = 0
    best_score: float | None = None
    best_step: int = 0
    stale: int = 0
    """Validations since the best one."""


@dataclass(frozen=True)
class Checkpoint:
    """Where a run is kept. `settings` are plain JSON values, and only a run with equal ones may resume it."""

    folder: Path
    model: nn.Module
    optimizers: Sequence[Optimizer]
    settings: Mapping[str, object]

    @property
    def path(self) -> Path:
        return self.folder / CHECKPOINT

    def save(self, position: Position, best: Mapping[str, Tensor]) -> None:
        tensors = {f"model/{name}": value for name, value in self.model.state_dict().items()}
        tensors |= {f"best/{name}": value for name, value in best.items()}
        for number, optimizer in enumerate(self.optimizers):
            for weight, state in optimizer.state_dict()["state"].items():
                tensors |= {f"optimizer{number}/{weight}/{name}": value for name, value in state.items()}
        plain = {name: value.detach().cpu().contiguous().clone() for name, value in tensors.items()}
        draft = self.path.with_suffix(".partial")
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            save_file(plain, draft, {"position": json.dumps(asdict(position)), "settings": json.dumps(self.settings)})
            draft.replace(self.path)
        except (OSError, SafetensorError) as error:
            raise TrainingError(f"{self.path}: cannot save the run ({error})") from error

    def load(self) -> tuple[Position, dict[str, Tensor]]:
        """Restore the model and optimizers if there is a checkpoint. Returns the position and the best weights."""
        if not self.path.exists():
            return Position(), {}
        parts: dict[str, dict[str, Tensor]] = {}
        try:
            with safe_open(self.path, "pt") as file:
                self._check_settings(json.loads(file.metadata()["settings"]))
                position = Position(**json.loads(file.metadata()["position"]))
                for key in list(file.keys()):
                    part, name = key.split("/", 1)
                    parts.setdefault(part, {})[name] = file.get_tensor(key)
            self.model.load_state_dict(parts["model"])
        except (SafetensorError, OSError, RuntimeError, KeyError, TypeError, ValueError) as error:
            raise self.refusal("is damaged, or from other networks") from error
        for number, optimizer in enumerate(self.optimizers):
            state: dict[int, dict[str, Tensor]] = {}
            for key, value in parts.get(f"optimizer{number}", {}).items():
                weight, name = key.split("/")
                state.setdefault(int(weight), {})[name] = value
            optimizer.load_state_dict(optimizer.state_dict() | {"state": state})
            _match_layouts(optimizer)
        return position, parts.get("best", {})

    def refusal(self, reason: str) -> TrainingError:
        return TrainingError(f"{self.path}: this checkpoint {reason}; choose another output folder, or move it away")

    def _check_settings(self, saved: Mapping[str, object]) -> None:
        wanted = json.loads(json.dumps(self.settings))
        changes = [
            f"{name} was {saved.get(name)} and is now {wanted.get(name)}"
            for name in {**saved, **wanted}
            if saved.get(name) != wanted.get(name)
        ]
        if changes:
            raise self.refusal(f"is from another run ({', '.join(changes)})")


def _match_layouts(optimizer: Optimizer) -> None:
    # Saving makes every tensor row-major, and fused optimizers need each moment laid out like its weight.
    for weight, state in optimizer.state.items():
        for name, value in state.items():
            if value.shape == weight.shape and value.ndim:
                state[name] = weight.detach().clone().copy_(value)
