import os
import signal
import socket
import subprocess
import sys

import pytest
import torch
from safetensors.torch import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch import nn

from mien.training.errors import TrainingError
from mien.training.harness import loop
from mien.training.harness.checkpoints import CHECKPOINT
from mien.training.harness.loop import Schedule, train
from mien.training.harness.recipe import Recipe, Update


class Toy(Recipe):
    """A small network with everything that has state: batch norm, dropout, Adam's moments, channels-last weights."""

    def __init__(self, at_step=None, scores=None):
        super().__init__()
        layers = nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.Dropout(0.2), nn.Flatten(), nn.Linear(4, 1)
        self.network = nn.Sequential(*layers).to(memory_format=torch.channels_last)
        self.at_step, self.scores = at_step or {}, scores
        self.drawn, self.validated = [], {}

    def start(self, device):
        self.device = device
        return [torch.optim.AdamW(self.parameters(), 0.01, fused=True)]

    def updates(self, progress):
        x = torch.randn(8, 3, 3, 3).to(self.device)
        self.drawn.append(x.sum().item())
        loss = (self.network(x)[:, 0] - x[:, 0, 0, 0]).square().mean()
        if action := self.at_step.get(len(self.drawn)):
            loss = action(loss)
        yield Update(self.optimizers, {"fit": loss})

    def validate(self, folder, step):
        self.validated[step] = self.network[0].weight.cpu().clone()
        return {"score": self.scores[step] if self.scores else 0.0}


@pytest.fixture(autouse=True)
def ctrl_c_interrupts():
    """A shell's background job starts with Ctrl-C ignored."""
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, earlier)


def press_ctrl_c(loss):
    signal.raise_signal(signal.SIGINT)
    return loss


def same_weights(a, b):
    return all(torch.equal(value, b.state_dict()[name]) for name, value in a.state_dict().items())


def test_a_seed_repeats_a_run_and_another_does_not(tmp_path):
    a, b, c = (train(Toy, Schedule(10, seed=seed), tmp_path / str(n))[0] for n, seed in enumerate([1, 1, 2]))
    assert same_weights(a, b)
    assert not same_weights(a, c)
    assert len(set(a.drawn)) == 10


def test_ctrl_c_saves_and_the_resumed_run_equals_an_unbroken_one(tmp_path, capsys):
    unbroken, _ = train(Toy, Schedule(30), tmp_path / "unbroken")
    handler = signal.getsignal(signal.SIGINT)
    with pytest.raises(KeyboardInterrupt):
        train(lambda: Toy(at_step={13: press_ctrl_c}), Schedule(30), tmp_path / "broken")
    assert "saved step 13" in capsys.readouterr().err
    assert signal.getsignal(signal.SIGINT) is handler
    resumed, figures = train(Toy, Schedule(30), tmp_path / "broken")
    assert resumed.drawn == unbroken.drawn[13:]
    assert same_weights(resumed, unbroken)
    assert figures["step"] == 30


def test_a_crash_resumes_from_the_last_periodic_checkpoint(tmp_path, monkeypatch):
    unbroken, _ = train(Toy, Schedule(10), tmp_path / "unbroken")
    monkeypatch.setattr(loop, "SAVE_EVERY_SECONDS", -1)
    with pytest.raises(ZeroDivisionError):
        train(lambda: Toy(at_step={7: lambda loss: 1 / 0}), Schedule(10), tmp_path / "broken")
    resumed, _ = train(Toy, Schedule(10), tmp_path / "broken")
    assert len(resumed.drawn) == 4
    assert same_weights(resumed, unbroken)


SCORES = {0: 0.1, 2: 0.5, 4: 0.9, 6: 0.8, 8: 0.9, 10: 2.0}


def test_patience_stops_early_and_goes_back_to_the_best_weights(tmp_path):
    recipe, figures = train(lambda: Toy(scores=SCORES), Schedule(10, validate_every=2, patience=2), tmp_path)
    assert (figures["steps"], figures["step"], figures["score"]) == (8, 4, 0.9)
    assert torch.equal(recipe.network[0].weight, recipe.validated[4])


def test_the_best_weights_survive_a_stop(tmp_path):
    schedule = Schedule(10, validate_every=2, patience=2)
    unbroken, _ = train(lambda: Toy(scores=SCORES), schedule, tmp_path / "unbroken")
    with pytest.raises(KeyboardInterrupt):
        train(lambda: Toy(at_step={7: press_ctrl_c}, scores=SCORES), schedule, tmp_path / "broken")
    resumed, figures = train(lambda: Toy(scores=SCORES), schedule, tmp_path / "broken")
    assert same_weights(resumed, unbroken)
    assert (figures["steps"], figures["step"], figures["score"]) == (8, 4, 0.9)


def test_without_patience_the_last_step_is_kept_though_an_earlier_one_was_better(tmp_path):
    recipe, figures = train(lambda: Toy(scores=SCORES), Schedule(6, validate_every=2), tmp_path)
    assert figures["step"] == 6
    assert torch.equal(recipe.network[0].weight, recipe.validated[6])


@pytest.mark.parametrize(
    ("spoil", "sign"),
    [
        (lambda loss: loss * float("nan"), "the fit loss is nan"),
        (lambda loss: loss * 1e12, "the fit loss is"),
        (lambda loss: (loss * 0).sqrt(), "weights have blown up"),  # A finite loss with no finite gradient.
    ],
)
def test_a_diverged_run_leaves_the_earlier_checkpoint(tmp_path, spoil, sign):
    train(Toy, Schedule(5), tmp_path)
    earlier = (tmp_path / CHECKPOINT).read_bytes()
    with pytest.raises(TrainingError, match=f"diverged by step 10 .*{sign}"):
        train(lambda: Toy(at_step={5: spoil}), Schedule(10), tmp_path)
    assert (tmp_path / CHECKPOINT).read_bytes() == earlier


@pytest.mark.parametrize(
    ("rate", "schedule", "reason"),
    [
        (0.5, Schedule(10), "rate was 0.01 and is now 0.5"),
        (0.01, Schedule(10, seed=3), "seed was 0 and is now 3"),
        (0.01, Schedule(4), "at step 5, past the 4 asked for"),
    ],
)
def test_a_checkpoint_from_another_run_is_refused_and_kept(tmp_path, rate, schedule, reason):
    train(Toy, Schedule(5), tmp_path, {"rate": 0.01})
    earlier = (tmp_path / CHECKPOINT).read_bytes()
    with pytest.raises(TrainingError, match=reason):
        train(Toy, schedule, tmp_path, {"rate": rate})
    assert (tmp_path / CHECKPOINT).read_bytes() == earlier


def test_a_damaged_checkpoint_is_named(tmp_path):
    (tmp_path / CHECKPOINT).write_bytes(b"half a file")
    with pytest.raises(TrainingError, match=f"{CHECKPOINT}: this checkpoint is damaged"):
        train(Toy, Schedule(5), tmp_path)


def test_a_folder_that_cannot_be_made_is_named_before_any_step(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(TrainingError, match="cannot write the run's logs"):
        train(Toy, Schedule(5), tmp_path / "file")


@pytest.mark.parametrize("length", [{}, {"steps": 0}, {"minutes": float("nan")}, {"steps": 5, "minutes": -1}])
def test_a_schedule_needs_an_end(length):
    with pytest.raises(TrainingError, match="positive number"):
        Schedule(**length)


def test_each_update_moves_only_its_own_weights(tmp_path):
    class Rivals(Recipe):
        def __init__(self):
            super().__init__()
            self.a, self.b = nn.Parameter(torch.ones(1)), nn.Parameter(torch.ones(1))

        def start(self, device):
            return [torch.optim.SGD([weight], 0.25) for weight in (self.a, self.b)]

        def updates(self, progress):
            yield Update(self.optimizers[:1], {"first": (self.a * self.b).sum()})
            yield Update(self.optimizers[1:], {"second": (self.a * self.b).sum()})

    recipe, _ = train(Rivals, Schedule(1, warm_up=0), tmp_path)
    assert (recipe.a.item(), recipe.b.item()) == (0.75, 1 - 0.25 * 0.75)


def test_losses_and_figures_are_logged_for_tensorboard(tmp_path):
    train(Toy, Schedule(40, validate_every=10), tmp_path)
    events = EventAccumulator(str(tmp_path / "logs")).Reload()
    assert [event.step for event in events.Scalars("loss/fit")] == [20, 40]
    assert [event.step for event in events.Scalars("validation/score")] == [10, 20, 30, 40]


WORKER = """
import os, signal, sys, torch
from pathlib import Path
from safetensors.torch import save_file
from mien.training.harness.loop import Schedule, train
from mien.training.harness.recipe import Recipe, Update

folder, rank = Path(sys.argv[1]), int(os.environ["RANK"])
signal.signal(signal.SIGINT, signal.default_int_handler)

class Mean(Recipe):
    def __init__(self, stop):
        super().__init__()
        self.weight, self.stop, self.drawn = torch.nn.Parameter(torch.zeros(())), stop, []
    def start(self, device):
        return [torch.optim.SGD([self.weight], 0.5)]
    def updates(self, progress):
        self.drawn.append(torch.rand(()))
        if self.stop and rank == 1 and len(self.drawn) == 3:
            signal.raise_signal(signal.SIGINT)
        yield Update(self.optimizers, {"fit": (self.weight - self.drawn[-1]).square() / 2})

try:
    train(lambda: Mean(stop=True), Schedule(6, warm_up=0), folder)
except BaseException as error:
    print(type(error).__name__)
resumed, _ = train(lambda: Mean(stop=False), Schedule(6, warm_up=0), folder)
unbroken, _ = train(lambda: Mean(stop=False), Schedule(6, warm_up=0), folder / "unbroken")
result = {"resumed": resumed.weight, "unbroken": unbroken.weight, "drawn": torch.stack(unbroken.drawn)}
save_file(result, folder / f"{rank}.safetensors")
"""


def test_two_processes_average_their_gradients_and_stop_and_resume_together(tmp_path):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    shared = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port), "WORLD_SIZE": "2", "CUDA_VISIBLE_DEVICES": ""}
    shared |= {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": socket.if_indextoname(1)}
    workers = [
        subprocess.Popen(
            [sys.executable, "-c", WORKER, tmp_path],
            env=os.environ | shared | {"RANK": rank, "LOCAL_RANK": rank},
            stdout=subprocess.PIPE,
            text=True,
        )
        for rank in "01"
    ]
    try:
        stops = [worker.communicate(timeout=300)[0].split()[-1] for worker in workers]
    finally:
        for worker in workers:
            worker.kill()
    assert stops == ["TrainingError", "KeyboardInterrupt"]
    first, second = (load_file(tmp_path / f"{rank}.safetensors") for rank in "01")
    assert not torch.equal(first["drawn"], second["drawn"])
    expected = 0.0
    for step, target in enumerate(((first["drawn"] + second["drawn"]) / 2).tolist()):
        expected -= 0.5 * (1 - step / 6) * (expected - target)
    for result in (first, second):
        assert result["resumed"] == result["unbroken"] == first["unbroken"]
        assert result["unbroken"].item() == pytest.approx(expected)
