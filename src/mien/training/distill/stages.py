"""`mien train distill`: a teacher's pack in, a pack of mien's own networks out."""

from collections.abc import Collection
from functools import partial
from pathlib import Path

from mien.engine import Engine
from mien.errors import MienError
from mien.packs.manifest import Pack
from mien.training.corpus import MISTAKES, Corpus, load_corpus
from mien.training.distill.detector import DetectorRecipe
from mien.training.distill.encoder import EncoderRecipe
from mien.training.distill.fine import FineRecipe, taught_shapes
from mien.training.export import load_encoder, load_weights
from mien.training.networks.imported import torch_encoder
from mien.training.plans import Plan
from mien.training.workshop import Defaults, Product, Workshop

PARTS = ("detector", "encoder", "fine")
DETECTOR = Defaults(steps=12_000, batch=16, rate=3e-3)
ENCODER = Defaults(steps=20_000, batch=32, rate=3e-3)
FINE = Defaults(steps=8_500, batch=8, rate=2e-2)


def distill(
    plan: Plan, teacher: Pack, parts: Collection[str], start: Pack | None = None, faceless: Path | None = None
) -> Product | None:
    """Train `parts`, from `start`'s weights where it has them. The rest of the pack is `start`'s, or the teacher's.

    `faceless` has pictures known to show no human face. The detector learns from what its forerunner finds in them.
    """
    if unknown := set(parts) - set(PARTS):
        raise MienError(f"there is no part '{unknown.pop()}'; choose from {', '.join(PARTS)}")
    if "detector" in parts and plan.scenes is None:
        raise MienError("the detector learns from whole pictures: give a folder of scenes, or train the encoder alone")
    shop = Workshop(plan, start or teacher, teacher)
    shop.identity["teacher"] = teacher.spec("encoder").sha256[:16]
    if "fine" in parts:
        # A teacher that will not do is refused before any other part has trained.
        taught_shapes(torch_encoder(teacher))
        if "encoder" not in parts and not (start and shop.share_a_space(teacher, start)):
            raise MienError("the fine encoder needs a main one from the same teacher: start from one, or train both")
    if "detector" in parts:
        mistakes = load_corpus(faceless, MISTAKES, Engine(start or teacher), shop.cache) if faceless else None
        _detector(shop, start, mistakes)
    if "encoder" in parts:
        _encoder(shop, teacher, start)
    if "fine" in parts:
        shop.add_fine_encoder(shop.run("fine", FINE, partial(FineRecipe, torch_encoder(teacher), shop.faces)).student)
    return shop.finish(f"Distilled from '{teacher.name}'")


def _detector(shop: Workshop, start: Pack | None, mistakes: Corpus | None) -> None:
    def make(batch: int, rate: float) -> DetectorRecipe:
        corpora = {"portraits": shop.faces.train, "scenes": shop.scenes, "mistakes": mistakes}
        recipe = DetectorRecipe({name: corpus for name, corpus in corpora.items() if corpus}, batch, rate)
        return (
            load_weights(recipe, start, "detector_weights") if start and "detector_weights" in start.files else recipe
        )

    shop.files |= shop.run("detector", DETECTOR, make).files(shop.provenance)


def _encoder(shop: Workshop, teacher: Pack, start: Pack | None) -> None:
    student = load_encoder(start) if start and "encoder_weights" in start.files else None
    recipe = shop.run("encoder", ENCODER, partial(EncoderRecipe, torch_encoder(teacher), shop.faces, student=student))
    same_space = start is not None and student is not None and shop.share_a_space(teacher, start)
    shop.replace_encoder(recipe.student, "mien", same_space)
