"""The one training loop. A recipe supplies the networks, the batches and the losses."""

import math
import os
import sys
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import torch
from accelerate import Accelerator
from accelerate.utils import set_seed
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.utils.tensorboard import SummaryWriter

from mien.errors import MienError
from mien.training.checkpoints import Position, load_checkpoint, save_checkpoint

LOG_EVERY = 20
SAVE_EVERY_SECONDS = 120


class TrainingError(MienError):
    """Training cannot start or go on."""


@dataclass(frozen=True)
class Update:
    """One step of `optimizers` on the sum of `losses`. Weights that they do not hold get no gradient."""

    optimizers: Sequence[Optimizer]
    losses: Mapping[str, Tensor]


class Recipe(nn.Module, ABC):
    """What to train. Its child modules are moved to the device, saved and resumed.

    Frozen networks are wrapped in `networks.frozen.Frozen`, which keeps them in evaluation mode.
    """

    optimizers: list[Optimizer]

    @abstractmethod
    def start(self, device: torch.device) -> list[Optimizer]:
        """Move the data to `device`, where the networks already are, and make the optimizers."""

    @abstractmethod
    def updates(self, progress: float) -> Iterator[Update]:
        """Draw a batch and yield its updates; each is applied before the next is computed. `progress` is 0..1."""

    def validate(self, folder: Path, step: int) -> dict[str, float]:
        """Figures on held-out data; "score" (higher is better) drives early stopping. Samples may go to `folder`."""
        return {}


AnyRecipe = TypeVar("AnyRecipe", bound=Recipe)


@dataclass(frozen=True)
class Schedule:
    """How long to train: `steps`, or `minutes`, whichever ends first. The learning rate falls to 0 by then."""

    steps: int | None = None
    minutes: float | None = None
    validate_every: int = 500
    patience: int | None = None
    """Stop after this many validations without a better score, and go back to the best weights."""
    warm_up: float = 0.02
    seed: int = 0

    def __post_init__(self) -> None:
        lengths = [length for length in (self.steps, self.minutes) if length is not None]
        if not lengths or min(lengths) <= 0:
            raise TrainingError("training needs a positive number of steps or minutes")

    def progress(self, position: Position) -> float:
        by_steps = position.step / self.steps if self.steps else 0
        return max(by_steps, position.seconds / 60 / self.minutes if self.minutes else 0)

    def rate_factor(self, progress: float) -> float:
        return min(1.0, 0.05 + progress / self.warm_up) * (1 - progress)


def is_main_process() -> bool:
    """Whether this is the one process of a distributed run that writes results."""
    return Accelerator(cpu=_distributed_on_cpu()).is_main_process


def train(make_recipe: Callable[[], AnyRecipe], schedule: Schedule, folder: Path) -> tuple[AnyRecipe, dict[str, float]]:
    """Train, resuming from the checkpoint in `folder` if there is one.

    Returns the recipe, on the CPU and in evaluation mode, and its validation figures.
    """
    accelerator = Accelerator(cpu=_distributed_on_cpu())
    torch.backends.cudnn.benchmark = True
    set_seed(schedule.seed)
    recipe = make_recipe().to(accelerator.device)
    recipe.optimizers = recipe.start(accelerator.device)
    run = _Run(recipe, schedule, folder, accelerator)
    figures = run.finish()
    return recipe.cpu().eval(), figures


def _distributed_on_cpu() -> bool:
    # Accelerate joins CPU processes into one run only when told that they are such.
    return int(os.environ.get("WORLD_SIZE", 1)) > 1 and not torch.cuda.is_available()


class _Run:
    def __init__(self, recipe: Recipe, schedule: Schedule, folder: Path, accelerator: Accelerator) -> None:
        self.recipe, self.schedule, self.folder, self.accelerator = recipe, schedule, folder, accelerator
        self.position, self.best = load_checkpoint(folder, recipe, recipe.optimizers)
        self.groups = [(group, group["lr"]) for optimizer in recipe.optimizers for group in optimizer.param_groups]
        self.log = SummaryWriter(str(folder / "logs")) if accelerator.is_main_process else None
        self.losses: dict[str, Tensor] = {}
        self.bfloat16 = _has_bfloat16(accelerator.device)

    def finish(self) -> dict[str, float]:
        position, patience = self.position, self.schedule.patience
        columns = BarColumn(), TaskProgressColumn(), TimeRemainingColumn(), TextColumn("{task.description}")
        bar = Progress(*columns, console=Console(stderr=True), disable=not (self.log and sys.stderr.isatty()))
        if patience and not self.best:
            self._validate(bar)
        saved_at = time.monotonic()
        with bar:
            task = bar.add_task("", total=1)
            while (progress := self._progress()) < 1 and not (patience and position.stale >= patience):
                started = time.monotonic()
                self._step(progress)
                if position.step % LOG_EVERY == 0:
                    bar.update(task, completed=progress, description=self._log_losses())
                if position.step % self.schedule.validate_every == 0:
                    self._validate(bar)
                # The first steps tune kernels and compile, which is not training time.
                position.seconds += time.monotonic() - started if position.step > 2 else 0
                if time.monotonic() - saved_at > SAVE_EVERY_SECONDS:
                    self._save()
                    saved_at = time.monotonic()
        figures = self._validate(bar)
        self._save()
        if patience:
            self.recipe.load_state_dict(self.best)
            figures = self._validate(bar)
        if self.log:
            self.log.close()
        self.accelerator.wait_for_everyone()
        return figures | {"steps": position.step, "seconds": position.seconds}

    def _progress(self) -> float:
        progress = self.schedule.progress(self.position)
        if self.accelerator.num_processes > 1:  # Clocks differ, and all must stop at the same step.
            progress = self.accelerator.reduce(torch.tensor(progress, device=self.accelerator.device), "mean").item()
        return progress

    def _step(self, progress: float) -> None:
        # Seeding each step makes a resumed run draw what an unbroken one would have.
        torch.manual_seed(hash((self.schedule.seed, self.accelerator.process_index, self.position.step)) % 2**63)
        for group, rate in self.groups:
            group["lr"] = rate * self.schedule.rate_factor(progress)
        if not self.recipe.training:
            self.recipe.train()
        updates = self.recipe.updates(progress)
        while True:
            with torch.autocast(self.accelerator.device.type, torch.bfloat16, self.bfloat16):
                update = next(updates, None)
            if update is None:
                break
            self._apply(update)
        self.position.step += 1

    def _apply(self, update: Update) -> None:
        weights = [weight for each in update.optimizers for group in each.param_groups for weight in group["params"]]
        torch.stack([loss.float() for loss in update.losses.values()]).sum().backward(inputs=weights)
        if self.accelerator.num_processes > 1:
            for weight in weights:
                if weight.grad is not None:
                    weight.grad = self.accelerator.reduce(weight.grad, "mean")
        for optimizer in update.optimizers:
            optimizer.step()
            optimizer.zero_grad()
        self.losses |= {name: loss.detach() for name, loss in update.losses.items()}

    def _log_losses(self) -> str:
        values = {name: loss.item() for name, loss in self.losses.items()}
        for name, value in values.items():
            if not math.isfinite(value):
                raise TrainingError(
                    f"training diverged by step {self.position.step} (the {name} loss is {value}); nothing was "
                    "overwritten, so try again with a lower learning rate"
                )
            if self.log:
                self.log.add_scalar(f"loss/{name}", value, self.position.step)
        return "  ".join(f"{name} {value:.3g}" for name, value in values.items())

    def _validate(self, bar: Progress) -> dict[str, float]:
        position, losses = self.position, self._log_losses()
        self.recipe.eval()
        with torch.no_grad():
            torch.manual_seed(self.schedule.seed)
            figures = self.recipe.validate(self.folder, position.step)
        if self.schedule.patience:
            score = self.accelerator.reduce(
                torch.tensor(figures["score"], device=self.accelerator.device), "mean"
            ).item()
            position.stale += 1
            if position.best_score is None or score > position.best_score:
                position.best_score, position.stale = score, 0
                self.best = {name: value.detach().cpu().clone() for name, value in self.recipe.state_dict().items()}
        if self.log:
            for name, value in figures.items():
                self.log.add_scalar(f"validation/{name}", value, position.step)
            held_out = "  ".join(f"{name} {value:.4f}" for name, value in figures.items())
            line = f"step {position.step} ({position.seconds:.0f} s)  {losses}  | held out: {held_out}"
            bar.console.print(line, markup=False, highlight=False, soft_wrap=True)
        return figures

    def _save(self) -> None:
        self._log_losses()  # Raises on a diverged run, before it can replace a sound checkpoint.
        if self.accelerator.is_main_process:
            save_checkpoint(self.folder, self.recipe, self.recipe.optimizers, self.position, self.best)


def _has_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
