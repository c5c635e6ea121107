"""`mien train distill`: a teacher's pack in, a pack of mien's own networks out."""

from collections.abc import Collection
from functools import partial
from pathlib import Path

from mien.engine import Engine
from mien.errors import MienError
from mien.packs.manifest import Pack
from mien.packs.roles import ROUTER, ROUTER_WEIGHTS, SHARP_ENCODER
from mien.packs.writing import draft_pack
from mien.training.data.corpus import MISTAKES, load_corpus
from mien.training.data.faces import CorpusFaces
from mien.training.harness.run import Outcome, Run, Stage
from mien.training.networks.export import (
    fine_encoder_file,
    fine_encoder_from,
    load_soft_encoder,
    load_weights,
    router_files,
)
from mien.training.networks.imported import torch_encoder
from mien.training.networks.router import Router
from mien.training.recipes.distill.detector import DetectorRecipe
from mien.training.recipes.distill.encoder import EncoderRecipe
from mien.training.recipes.distill.fine import FineRecipe, taught_shapes
from mien.training.recipes.distill.routing import RoutingRecipe
from mien.training.settings import CorpusSettings, Report

PARTS = ("detector", "encoder", "fine", "router")
DETECTOR = Stage("detector", steps=12_000, batch=16, rate=3e-3)
ENCODER = Stage("encoder", steps=20_000, batch=32, rate=3e-3)
FINE = Stage("fine", steps=8_500, batch=8, rate=2e-2)
ROUTING = Stage("router", steps=2_000, batch=48, rate=2.5e-4)


def distill(
    faces: Path,
    out: Path,
    parts: Collection[str],
    settings: CorpusSettings,
    teacher: Pack,
    start: Pack | None = None,
    faceless: Path | None = None,
    report: Report = print,
) -> Outcome | None:
    """Train `parts`, from `start`'s weights where it has them. The rest of the pack is `start`'s, or the teacher's.

    `faceless` has pictures known to show no human face. The detector learns from what its forerunner finds in them.
    """
    if unknown := set(parts) - set(PARTS):
        raise MienError(f"there is no part '{unknown.pop()}'; choose from {', '.join(PARTS)}")
    if "detector" in parts and settings.scenes is None:
        raise MienError("the detector learns from whole pictures: give a folder of scenes, or train the encoder alone")
    run = Run(out, start or teacher, settings, partial(CorpusFaces.load, faces, settings, teacher), report)
    run.identity["teacher"] = teacher.spec("encoder").sha256[:16]
    if "fine" in parts:
        # A teacher that will not do is refused before any other part has trained.
        taught_shapes(torch_encoder(teacher))
        if "encoder" not in parts and not (start and run.faces.in_one_space(teacher, start)):
            raise MienError("the fine encoder needs a main one from the same teacher: start from one, or train both")
    if "router" in parts and "fine" not in parts and ("encoder" in parts or SHARP_ENCODER not in run.files):
        raise MienError("a router chooses between two encoders: start from a pack with a fine one, or train that too")
    if "detector" in parts:
        _detector(run, start, faceless)
    if "encoder" in parts:
        _encoder(run, teacher, start)
    if "fine" in parts:
        fine = run.train(FINE, partial(FineRecipe, torch_encoder(teacher), run.faces)).student
        run.files[SHARP_ENCODER] = fine_encoder_file(fine, run.faces.sharp_samples, run.provenance)
    if "router" in parts or ("fine" in parts and ROUTER not in run.files):
        _routing(run)
    return run.finish(f"Distilled from '{teacher.name}'")


def _detector(run: Run[CorpusFaces], start: Pack | None, faceless: Path | None) -> None:
    mistakes = load_corpus(faceless, MISTAKES, Engine(run.parent), run.cache, run.report) if faceless else None

    def make(batch: int, rate: float) -> DetectorRecipe:
        corpora = {"portraits": run.faces.train, "scenes": run.faces.scenes, "mistakes": mistakes}
        recipe = DetectorRecipe({name: corpus for name, corpus in corpora.items() if corpus}, batch, rate)
        if start and "detector_weights" in start.files:
            load_weights(recipe, start, "detector_weights")
        return recipe

    run.files |= run.train(DETECTOR, make).files(run.provenance)


def _encoder(run: Run[CorpusFaces], teacher: Pack, start: Pack | None) -> None:
    student = load_soft_encoder(start) if start and "encoder_weights" in start.files else None
    recipe = run.train(ENCODER, partial(EncoderRecipe, torch_encoder(teacher), run.faces, student=student))
    same_space = start is not None and student is not None and run.faces.in_one_space(teacher, start)
    run.replace_encoder(recipe.student, "mien", same_space, keep=(SHARP_ENCODER, ROUTER, ROUTER_WEIGHTS))


def _routing(run: Run[CorpusFaces]) -> None:
    with draft_pack(run.files) as pack:
        enc_h, enc_l = fine_encoder_from(pack.read(SHARP_ENCODER)), load_soft_encoder(pack)

        def make(batch: int, rate: float) -> RoutingRecipe:
            router = load_weights(Router(), pack, ROUTER_WEIGHTS) if ROUTER in pack.files else Router()
            return RoutingRecipe(enc_h, enc_l, router, run.faces, batch, rate)

        recipe = run.train(ROUTING, make)
    run.replace_encoder(recipe.centred_enc_l(), "mien", same_space=True, keep=[SHARP_ENCODER])
    run.files |= router_files(recipe.router, run.faces.range_samples(), run.provenance)
