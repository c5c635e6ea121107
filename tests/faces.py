"""A few training faces, and one step of a recipe, for the tests of distillation and FAN."""

import shutil
from functools import cache

import numpy as np
import torch
from torch import nn

from mien import Engine
from mien.training.data.corpus import Corpus
from mien.training.data.faces import CorpusFaces
from mien.training.data.labelling import SCENE_SIDE, label_portrait, label_scene, resized
from mien.vision.pictures import read_picture
from scenes import orl_photo, scene

CPU = torch.device("cpu")


def _corpus(labelled, names):
    owners = np.repeat(np.arange(len(labelled)), [len(faces.scores) for _, faces in labelled])
    parts = (np.concatenate(part).astype(np.float32) for part in zip(*(faces for _, faces in labelled), strict=True))
    return Corpus(np.stack([pixels for pixels, _ in labelled]), np.array(names), owners, *parts)


@cache
def portraits(people=range(1, 7), photos=(1, 2)):
    engine = Engine()
    labelled = [
        next(label_portrait(read_picture(orl_photo(person, photo)), engine)) for person in people for photo in photos
    ]
    return _corpus(labelled, [f"s{person}" for person in people for _ in photos])


@cache
def scenes():
    pictures = [scene((384, 384), (orl_photo(n), (40, 60)), (orl_photo(n + 1), (220, 200))) for n in (11, 13)]
    labelled = [next(label_scene(read_picture(picture), Engine())) for picture in [*pictures, scene((384, 384))]]
    return _corpus([(resized(pixels, SCENE_SIDE), faces) for pixels, faces in labelled], ["a", "b", "c"])


def training_faces():
    return CorpusFaces(portraits(), portraits(range(7, 9)))


def small_encoder(dropout=0.0):
    """Stands in for a pretrained Enc_H."""
    layers = nn.Conv2d(3, 8, 16, 16), nn.BatchNorm2d(8), nn.Flatten(), nn.Dropout(dropout), nn.Linear(8 * 49, 512)
    return nn.Sequential(*layers)


def copy_people(orl, folder, people=6, photos=slice(0, 2)):
    for name in list(orl)[:people]:
        (folder / name).mkdir(parents=True)
        for path in orl[name][photos]:
            shutil.copy(path, folder / name)
    return folder


def apply(update):
    weights = [weight for each in update.optimizers for group in each.param_groups for weight in group["params"]]
    sum(update.losses.values()).backward(inputs=weights)
    for optimizer in update.optimizers:
        optimizer.step()
        optimizer.zero_grad()


def started(recipe):
    torch.manual_seed(0)
    recipe.optimizers = recipe.start(CPU)
    return recipe.train()


def changes(recipe):
    """For each update of one step: its losses, and the networks whose weights it changed."""
    outcomes = []
    for update in recipe.updates(0.1):
        before = {name: weight.clone() for name, weight in recipe.named_parameters()}
        apply(update)
        moved = {name.split(".")[0] for name, weight in recipe.named_parameters() if not weight.equal(before[name])}
        outcomes.append((set(update.losses), moved))
    return outcomes
