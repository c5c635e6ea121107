"""What each file of a pack is for, and what it must be made again after."""

from collections.abc import Mapping
from typing import Literal

from mien.packs.manifest import Pack, sha256

Basis = Literal["detector", "encoder", "space", "embeddings"]

SHARP_ENCODER = "fine_encoder"
ROUTER, ROUTER_WEIGHTS = "router", "router_weights"
POPULATION = "population"

ROLES: Mapping[str, Basis] = {
    # The detector's files depend on nothing else.
    "detector": "detector",
    "refiner": "detector",
    "detector_weights": "detector",
    # The encoder's files are replaced together.
    "encoder": "encoder",
    "encoder_float": "encoder",
    "encoder_weights": "encoder",
    SHARP_ENCODER: "encoder",
    ROUTER: "encoder",
    ROUTER_WEIGHTS: "encoder",
    # These serve any encoder whose embeddings lie in the same space.
    "decoder": "space",
    "style_encoder": "space",
    "generator_weights": "space",
    # These were fitted to one encoder's very embeddings.
    "head_l1": "embeddings",
    "head_chi2": "embeddings",
    POPULATION: "embeddings",
}


def roles_on(*bases: Basis) -> tuple[str, ...]:
    return tuple(role for role, basis in ROLES.items() if basis in bases)


def encoder_key(pack: Pack) -> str:
    """What a pack's embeddings are stored under. It differs between packs that encode a crop differently."""
    spec = pack.spec("encoder")
    how = spec.preprocessing
    feeding = "" if how is None else f"{how.channels} {how.mean:g} {how.std:g}"
    others = "".join(pack.files[role].sha256 for role in (SHARP_ENCODER, ROUTER) if role in pack.files)
    return sha256(f"{spec.sha256}{others} {spec.kind} {feeding}".encode())[:16]
