"""A run's resumable state, as one safetensors file that is replaced in a single step."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.optim import Optimizer

from mien.errors import MienError

CHECKPOINT = "checkpoint.safetensors"


@dataclass
class Position:
    step: int = 0
    seconds: float = 0
    best_score: float | None = None
    stale: int = 0
    """Validations since the best one."""


def save_checkpoint(
    folder: Path, model: nn.Module, optimizers: Sequence[Optimizer], position: Position, best: dict[str, Tensor]
) -> None:
    tensors = {f"model/{name}": value for name, value in model.state_dict().items()}
    tensors |= {f"best/{name}": value for name, value in best.items()}
    for number, optimizer in enumerate(optimizers):
        for weight, state in optimizer.state_dict()["state"].items():
            tensors |= {f"optimizer{number}/{weight}/{name}": value for name, value in state.items()}
    folder.mkdir(parents=True, exist_ok=True)
    draft = folder / f"{CHECKPOINT}.partial"
    plain = {name: value.detach().cpu().contiguous().clone() for name, value in tensors.items()}
    save_file(plain, draft, {"position": json.dumps(asdict(position))})
    draft.replace(folder / CHECKPOINT)


def load_checkpoint(
    folder: Path, model: nn.Module, optimizers: Sequence[Optimizer]
) -> tuple[Position, dict[str, Tensor]]:
    """Restore `model` and `optimizers` if `folder` has a checkpoint. Returns the position and the best weights."""
    path = folder / CHECKPOINT
    if not path.exists():
        return Position(), {}
    parts: dict[str, dict[str, Tensor]] = {}
    try:
        with safe_open(path, "pt") as file:
            position = Position(**json.loads(file.metadata()["position"]))
            for key in list(file.keys()):
                part, name = key.split("/", 1)
                parts.setdefault(part, {})[name] = file.get_tensor(key)
        model.load_state_dict(parts["model"])
    except (SafetensorError, RuntimeError, KeyError) as error:
        raise MienError(f"{path}: damaged, or from a run with other settings; move it away to start afresh") from error
    for number, optimizer in enumerate(optimizers):
        state: dict[int, dict[str, Tensor]] = {}
        for key, value in parts.get(f"optimizer{number}", {}).items():
            weight, name = key.split("/")
            state.setdefault(int(weight), {})[name] = value
        optimizer.load_state_dict(optimizer.state_dict() | {"state": state})
        _match_layouts(optimizer)
    return position, parts.get("best", {})


def _match_layouts(optimizer: Optimizer) -> None:
    # Saving makes every tensor row-major, and fused optimizers need each moment laid out like its weight.
    for weight, state in optimizer.state.items():
        for name, value in state.items():
            if value.shape == weight.shape and value.ndim:
                state[name] = weight.detach().clone().copy_(value)
