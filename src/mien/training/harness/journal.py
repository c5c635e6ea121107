"""What a run tells as it goes: a progress bar in a terminal, lines on stderr, and TensorBoard's event files."""

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn
from torch.utils.tensorboard import SummaryWriter

from mien.training.errors import TrainingError


class Journal:
    """Events that an earlier run logged in `folder` after `first_step` are hidden, since those steps run again."""

    def __init__(self, folder: Path, first_step: int, silent: bool) -> None:
        try:
            self._events = None if silent else SummaryWriter(str(folder), purge_step=first_step and first_step + 1)
        except OSError as error:
            raise TrainingError(f"{folder}: cannot write the run's logs ({error.strerror})") from error
        columns = BarColumn(), TaskProgressColumn(), TimeRemainingColumn(), TextColumn("{task.description}")
        console = Console(stderr=True, quiet=silent)
        self._bar = Progress(*columns, console=console, transient=True, disable=silent or not sys.stderr.isatty())
        self._task = self._bar.add_task("", total=1)

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, *_error: object) -> None:
        if not self._bar.disable:
            self._bar.stop()
        if self._events:
            self._events.close()

    def say(self, line: str) -> None:
        self._bar.console.print(line, markup=False, emoji=False, highlight=False, soft_wrap=True)

    def losses(self, step: int, progress: float, losses: Mapping[str, float]) -> None:
        self._bar.update(self._task, completed=progress, description=_listed(losses, ".3g"))
        self._record("loss", step, losses)

    def validation(self, step: int, seconds: float, losses: Mapping[str, float], figures: Mapping[str, float]) -> None:
        self.say(f"step {step} ({seconds:.0f} s)  {_listed(losses, '.3g')}  | held out: {_listed(figures, '.4f')}")
        self._record("validation", step, figures)

    def _record(self, group: str, step: int, values: Mapping[str, float]) -> None:
        if self._events:
            for name, value in values.items():
                self._events.add_scalar(f"{group}/{name}", value, step)


def _listed(values: Mapping[str, float], form: str) -> str:
    return "  ".join(f"{name} {value:{form}}" for name, value in values.items())
