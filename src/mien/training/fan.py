"""`mien train fan`: FAN's stages in turn, each on what the one before it left."""

import copy
from dataclasses import asdict
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import nn

from mien.engine import Engine
from mien.errors import MienError, PackError
from mien.packs.manifest import Pack
from mien.training.data.corpus import PORTRAITS, Corpus, load_corpus
from mien.training.data.faces import CorpusFaces
from mien.training.harness.run import Outcome, Run, Stage
from mien.training.networks.blocks import to_floats
from mien.training.networks.encoder import FaceEncoder
from mien.training.networks.fan import Generator
from mien.training.networks.imported import torch_encoder
from mien.training.networks.router import TrainableEncoder
from mien.training.recipes.agreement import embed
from mien.training.recipes.fan.adaptation import Adaptation, Pairing
from mien.training.recipes.fan.export import generator_files, load_generator
from mien.training.recipes.fan.generation import Generation
from mien.training.recipes.fan.recognition import Recognition
from mien.training.settings import CorpusSettings, FanChoices, Report

STAGES = ("1.1", "1.2", "2")
RECOGNITION = Stage("1.1", steps=5_000, batch=32, rate=2e-3)
GENERATION = Stage("1.2", steps=5_000, batch=16, rate=2e-3)
ADAPTATION = Stage("2", steps=200, batch=16, rate=1e-4)
USUAL_LENGTH = 0.9


def train_fan(
    faces: Path,
    out: Path,
    choices: FanChoices,
    settings: CorpusSettings,
    start: Pack,
    enc_h: Pack | None = None,
    report: Report = print,
) -> Outcome | None:
    """Run FAN on from the pack `start`. Enc_H is stage 1.1's, or `enc_h`'s encoder, or else `start`'s."""
    stages = choices.stages or (("2",) if "generator_weights" in start.files else ("1.2", "2"))
    if unknown := set(stages) - set(STAGES):
        raise MienError(f"there is no stage '{unknown.pop()}'; choose from {', '.join(STAGES)}")
    if "1.1" in stages and enc_h:
        raise MienError("stage 1.1 trains an Enc_H of its own: leave out that stage, or the other Enc_H")
    if "2" in stages and "1.1" not in stages and "encoder_weights" not in start.files:
        raise PackError(f"the pack '{start.name}' has no weights for Enc_L to start from; distil it first")
    run = Run(out, start, settings, partial(CorpusFaces.load, faces, settings, start), report)
    fan = _Stages(run, enc_h or start, choices)
    for stage, method in zip(STAGES, (fan.recognise, fan.generate, fan.adapt), strict=True):
        if stage in stages:
            method()
    return run.finish(f"FAN (stage {', '.join(stages)}) on '{start.name}'")


class _Stages:
    """The networks as each stage leaves them for the next."""

    def __init__(self, run: Run[CorpusFaces], enc_h: Pack, choices: FanChoices) -> None:
        self.run, self.choices, start = run, choices, run.parent
        self.enc_h: nn.Module = torch_encoder(enc_h).eval()
        self.enc_l: nn.Module = torch_encoder(start).eval()
        self.kinds = enc_h.spec("encoder").kind, start.spec("encoder").kind
        self.samples = to_floats(torch.from_numpy(run.faces.sharp_samples))
        self.pairing = Pairing(self._camera(choices.camera), choices.fixed_side)
        run.identity |= asdict(choices) | {
            "stages": "1.1" in choices.stages,
            "camera": self.pairing.camera and self.pairing.camera.fingerprint(),
            "Enc_H": enc_h.spec("encoder").sha256[:16],
        }
        if not run.faces.in_one_space(enc_h, start):
            raise PackError(
                f"'{start.name}' is not in the embedding space of '{enc_h.name}'; distil it from that first"
            )
        self.generator = load_generator(start, embed(self.enc_l, self.samples[:1]).shape[1])

    def recognise(self) -> None:
        run, loss = self.run, self.choices.loss
        recipe = run.train(RECOGNITION, lambda batch, rate: Recognition(run.faces, loss, batch, rate))
        run.replace_encoder(recipe.enc_h, "arcface", same_space=False)
        self.enc_h, self.enc_l, self.generator = recipe.enc_h, copy.deepcopy(recipe.enc_h), None
        self.kinds = "arcface", "arcface"

    def generate(self) -> None:
        with torch.no_grad():
            f = embed(self.enc_h, self.samples)

        def make(batch: int, rate: float) -> Generation:
            self.generator = self.generator or Generator(f.shape[1])
            return Generation(self.enc_h, self.generator, self.run.faces, batch, rate, self.choices.gan)

        self.run.train(GENERATION, make)
        assert self.generator is not None
        self.run.files |= generator_files(self.generator, self.run.faces.sharp_samples, f.numpy(), self.run.provenance)

    def adapt(self) -> None:
        enc_l, (h_kind, l_kind) = self.enc_l, self.kinds
        assert isinstance(enc_l, TrainableEncoder)
        if l_kind != "mien" and isinstance(enc_l, FaceEncoder):
            with torch.no_grad():
                factor = USUAL_LENGTH / enc_l(self.samples).norm(dim=1).mean()
                for weight in enc_l.project.parameters():
                    weight.mul_(factor)
        generator = self.generator if self.choices.enc_dec else None

        def make(batch: int, rate: float) -> Adaptation:
            faces = self.run.faces
            return Adaptation(self.enc_h, enc_l, generator, faces, self.pairing, batch, rate, h_kind != "mien")

        self.run.replace_encoder(self.run.train(ADAPTATION, make).enc_l, "mien", same_space=True)

    def _camera(self, source: Path | None) -> Corpus | None:
        if source is None:
            return None
        camera = load_corpus(source, PORTRAITS, Engine(self.run.parent), self.run.cache, self.run.report)
        known = np.isin(camera.names, self.run.faces.train.names)
        if not known.any():
            raise MienError(
                f"{source}: none of its people has a sharp picture; name each person's folder alike in both"
            )
        return camera.take_portraits(known)
