"""The processes of one run, joined by Accelerate, and the signals that ask them to stop."""

import os
import signal
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
from accelerate import Accelerator
from torch import Tensor


class Processes:
    """This process's place among those that train together. Alone, no method waits for the device."""

    def __init__(self) -> None:
        # Accelerate joins CPU processes into one run only when told that they are such.
        self._accelerator = Accelerator(cpu=int(os.environ.get("WORLD_SIZE", 1)) > 1 and not torch.cuda.is_available())
        self.device: torch.device = self._accelerator.device
        self.count: int = self._accelerator.num_processes
        self.index: int = self._accelerator.process_index
        self.is_main: bool = self._accelerator.is_main_process

    def largest(self, *values: float) -> list[float]:
        """Each value's maximum over the processes. They decide on these, so that all decide alike."""
        if self.count == 1:
            return list(values)
        own = torch.tensor([values], dtype=torch.float32, device=self.device)
        return self._accelerator.gather(own).amax(0).tolist()

    def average_gradients(self, weights: Sequence[Tensor]) -> None:
        if self.count == 1:
            return
        gradients = [weight.grad for weight in weights if weight.grad is not None]
        mean = self._accelerator.reduce(torch.cat([gradient.flatten() for gradient in gradients]), "mean")
        for gradient, part in zip(gradients, mean.split([each.numel() for each in gradients]), strict=True):
            gradient.copy_(part.view(gradient.shape))

    def wait(self) -> None:
        self._accelerator.wait_for_everyone()


@contextmanager
def deferred_signals() -> Iterator[list[int]]:
    """Note Ctrl-C or a termination in the list yielded, and deliver it when the block ends.

    A second Ctrl-C acts at once, except under a launcher: that passes on the one that the terminal has also sent.
    """
    received: list[int] = []
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()

    def note(number: int, _frame: object) -> None:
        if received and "WORLD_SIZE" not in os.environ:
            raise KeyboardInterrupt
        received.append(number)

    earlier = {number: signal.signal(number, note) for number in numbers}
    try:
        yield received
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
    if received:
        signal.raise_signal(received[0])
