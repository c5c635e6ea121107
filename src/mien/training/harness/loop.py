"""The one training loop."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from accelerate.utils import set_seed
from torch import Tensor

from mien.training.errors import TrainingError
from mien.training.harness.checkpoints import Checkpoint
from mien.training.harness.journal import Journal
from mien.training.harness.processes import Processes, deferred_signals
from mien.training.harness.recipe import AnyRecipe, Recipe, Update

LOG_EVERY = 20
SAVE_EVERY_SECONDS = 120
LARGEST_LOSS = 1e6
LARGEST_WEIGHT = torch.finfo(torch.float16).max
"""Packs keep weights in half precision."""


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
        if not lengths or not all(0 < length < math.inf for length in lengths):
            raise TrainingError("training needs a positive number of steps or minutes")

    def progress(self, step: int, seconds: float) -> float:
        return max(step / self.steps if self.steps else 0, seconds / 60 / self.minutes if self.minutes else 0)

    def rate_factor(self, progress: float) -> float:
        return min(1.0, 0.05 + progress / self.warm_up if self.warm_up else 1.0) * (1 - progress)


def train(
    make_recipe: Callable[[], AnyRecipe], schedule: Schedule, folder: Path, identity: Mapping[str, object] | None = None
) -> tuple[AnyRecipe, dict[str, float]]:
    """Train, resuming from the checkpoint in `folder` if there is one. Ctrl-C or a termination saves first.

    Returns the recipe, on the CPU and in evaluation mode, and its validation figures, with "seconds", "steps" and
    "step": the one whose weights the recipe holds.
    `identity` has the settings and data, as JSON values, that a checkpoint must share with this run to be resumed.
    """
    processes = Processes()
    torch.backends.cudnn.benchmark = torch.backends.cuda.matmul.allow_tf32 = True
    set_seed(schedule.seed)
    recipe = make_recipe().to(processes.device)
    recipe.optimizers = recipe.start(processes.device)
    loop = _Loop(recipe, schedule, folder, processes, identity or {})
    with loop.journal, deferred_signals() as signals:
        figures = loop.finish(signals)
    if figures is None:  # The signal went to another process, or its handler let this one live.
        raise TrainingError(f"training was stopped at step {loop.position.step}")
    return recipe.cpu().eval(), figures


class _Loop:
    def __init__(
        self, recipe: Recipe, schedule: Schedule, folder: Path, processes: Processes, more: Mapping[str, object]
    ) -> None:
        self.recipe, self.schedule, self.folder, self.processes = recipe, schedule, folder, processes
        identity = {"recipe": type(recipe).__name__, "seed": schedule.seed} | dict(more)
        self.checkpoint = Checkpoint(folder, recipe, recipe.optimizers, identity)
        self.position, self.best = self.checkpoint.load()
        step = self.position.step
        if schedule.steps and step > schedule.steps:
            raise self.checkpoint.refusal(f"is at step {step}, past the {schedule.steps} asked for")
        if processes.largest(step, -step) != [step, -step]:
            raise TrainingError(f"{folder}: the hosts see different checkpoints; give them one shared folder")
        self.groups = [(group, group["lr"]) for optimizer in recipe.optimizers for group in optimizer.param_groups]
        self.journal = Journal(folder / "logs", step, silent=not processes.is_main)
        self.losses: dict[str, Tensor] = {}
        self.figures: dict[int, dict[str, float]] = {}
        self.bfloat16 = _has_bfloat16(processes.device)

    def finish(self, signals: Sequence[int]) -> dict[str, float] | None:
        """The final figures, or None if a signal came first."""
        position = self.position
        self.journal.say(f"{'resuming at' if position.step else 'starting at'} step {position.step} on {self._where()}")
        if self.schedule.patience and not self.best:
            self._validate()
        if not self._train(signals):
            self._save()
            self.journal.say(f"saved step {position.step} in {self.folder}; the same command goes on from there")
            return None
        self._validate()
        self._save()
        step = position.step
        if self.schedule.patience:
            self.recipe.load_state_dict(self.best)
            step = position.best_step
        figures = self.figures[step] if step in self.figures else self._measure(step)
        return figures | {"step": step, "steps": position.step, "seconds": position.seconds}

    def _where(self) -> str:
        several = f", in {self.processes.count} processes" if self.processes.count > 1 else ""
        return f"{self.processes.device.type} ({'bfloat16' if self.bfloat16 else 'float32'}){several}"

    def _train(self, signals: Sequence[int]) -> bool:
        position, schedule = self.position, self.schedule
        first_step, saved_at = position.step, time.monotonic()
        while True:
            # Clocks and signals differ between processes, and all must act at the same step.
            progress, stop, save = self.processes.largest(
                schedule.progress(position.step, position.seconds),
                bool(signals),
                time.monotonic() - saved_at > SAVE_EVERY_SECONDS,
            )
            if stop or progress >= 1 or (schedule.patience and position.stale >= schedule.patience):
                return not stop
            if save:
                self._save()
                saved_at = time.monotonic()
            started = time.monotonic()
            self._step(progress)
            if position.step % LOG_EVERY == 0:
                self.journal.losses(position.step, progress, self._sound_losses())
            if position.step % schedule.validate_every == 0:
                self._validate()
            if position.step > first_step + 2:  # The first steps tune kernels and compile, which is not training time.
                position.seconds += time.monotonic() - started

    def _step(self, progress: float) -> None:
        # Seeding each step makes a resumed run draw what an unbroken one would have.
        torch.manual_seed(hash((self.schedule.seed, self.processes.index, self.position.step)) % 2**63)
        for group, rate in self.groups:
            group["lr"] = rate * self.schedule.rate_factor(progress)
        if not self.recipe.training:
            self.recipe.train()
        updates = self.recipe.updates(progress)
        while True:
            with torch.autocast(self.processes.device.type, torch.bfloat16, self.bfloat16):
                update = next(updates, None)
            if update is None:
                break
            self._apply(update)
        self.position.step += 1

    def _apply(self, update: Update) -> None:
        groups = [group for optimizer in update.optimizers for group in optimizer.param_groups]
        weights = [weight for group in groups for weight in group["params"] if weight.requires_grad]
        torch.stack([loss.float() for loss in update.losses.values()]).sum().backward(inputs=weights)
        self.processes.average_gradients(weights)
        # On a CPU, Muon's matrix products would otherwise take as long as a small batch does.
        with torch.autocast("cpu", torch.bfloat16, self.bfloat16):
            for optimizer in update.optimizers:
                optimizer.step()
                optimizer.zero_grad()
        self.losses |= {name: loss.detach() for name, loss in update.losses.items()}

    def _validate(self) -> None:
        position = self.position
        if position.step in self.figures:
            return
        losses = self._sound_losses()
        figures = self.figures[position.step] = self._measure(position.step)
        self.journal.validation(position.step, position.seconds, losses, figures)
        if self.schedule.patience:
            [score] = self.processes.largest(figures["score"] if self.processes.is_main else -math.inf)
            position.stale += 1
            if position.best_score is None or score > position.best_score:
                position.best_score, position.best_step, position.stale = score, position.step, 0
                self.best = {name: value.detach().cpu().clone() for name, value in self.recipe.state_dict().items()}

    def _measure(self, step: int) -> dict[str, float]:
        self._check_weights()
        self.recipe.eval()
        torch.manual_seed(self.schedule.seed)
        with torch.no_grad():
            figures = self.recipe.validate(self.folder, step)
        if not math.isfinite(figures.get("score", 0)):
            raise self._diverged("its outputs on held-out data are no longer numbers")
        return figures

    def _save(self) -> None:
        # These raise on a diverged run, before it can replace a sound checkpoint.
        self._sound_losses()
        self._check_weights()
        if self.processes.is_main:
            self.checkpoint.save(self.position, self.best)
        self.processes.wait()

    def _sound_losses(self) -> dict[str, float]:
        values = {name: loss.item() for name, loss in self.losses.items()}
        for name, value in values.items():
            if not abs(value) < LARGEST_LOSS:
                raise self._diverged(f"the {name} loss is {value:.3g}")
        return values

    def _check_weights(self) -> None:
        peaks = [weight.detach().abs().max().float() for weight in self.recipe.parameters() if weight.requires_grad]
        if not torch.stack(peaks).max() < LARGEST_WEIGHT:
            raise self._diverged("its weights have blown up")

    def _diverged(self, sign: str) -> TrainingError:
        return TrainingError(
            f"training diverged by step {self.position.step} ({sign}); no pack was written and no checkpoint replaced. "
            "Try a lower learning rate"
        )


def _has_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
