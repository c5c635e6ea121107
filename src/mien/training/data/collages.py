"""The detector's training pictures: scenes and portraits laid over one another at every scale and rotation."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from mien.evaluation.cameras import badly_lit, in_motion
from mien.evaluation.covers import covered
from mien.training.data.augment import chance, degrade, full_precision, greyed, random_sides, relight, uniform
from mien.training.data.corpus import Corpus
from mien.training.networks.blocks import to_floats
from mien.vision.alignment import MIRRORED_ORDER, turn_and_scale, turn_of

SIDE = 256
MOST_FACES_A_PICTURE = 16
MOST_DISGUISED = 20_000
BATCHES_PAINTED = 4
GREY_SHARE = 0.25


class Layer(NamedTuple):
    stock: str
    reduction: int
    """How many times smaller the picture is read, so that it does not alias."""
    zoom: float
    """The most that it is then enlarged."""
    share: float
    """The share of collages that have this layer."""
    backdrop: bool = False


LAYERS = (
    Layer("scenes", 1, 1.5, 0.9, backdrop=True),
    Layer("scenes", 1, 5.0, 0.15, backdrop=True),
    Layer("scenes", 1, 2.5, 0.35),
    Layer("mistakes", 1, 1.4, 0.6),
    Layer("portraits", 1, 4.0, 0.15),
    Layer("scenes", 2, 1.3, 0.5),
    Layer("scenes", 4, 1.3, 0.5),
    Layer("portraits", 1, 1.3, 0.3),
    Layer("disguised", 1, 1.3, 0.4),
    Layer("portraits", 2, 1.3, 0.4),
    Layer("disguised", 2, 1.3, 0.6),
    *[Layer("portraits", 4, 1.3, 0.3)] * 2,
    Layer("disguised", 4, 1.3, 0.1),
    Layer("portraits", 8, 1.5, 0.4),
    *[Layer("scenes", 8, 1.3, 0.5)] * 2,
    Layer("mistakes", 1, 1.4, 0.9),
    Layer("mistakes", 2, 1.3, 0.2),
)


class Faces(NamedTuple):
    """F faces in each of N pictures. Points are complex numbers, x + iy, so that turning one is a product."""

    centres: Tensor
    """(N, F)"""
    landmarks: Tensor
    """(N, F, 5)"""
    turns: Tensor
    """(N, F), of length 1"""
    halves: Tensor
    """(N, F): half the upright box's width + i times half its height."""
    truth: Tensor
    """(N, F): how surely it is a face, 0..1, or -1 in an empty place."""

    @property
    def sizes(self) -> Tensor:
        return 2 * (self.halves.real * self.halves.imag).sqrt()

    def at(self, which: Tensor) -> "Faces":
        """For each picture, the faces that its row of `which` (N, K) numbers."""
        rows = torch.arange(len(which), device=which.device)[:, None]
        return Faces(*(part[rows, which] for part in self))


class _Stock:
    """A corpus on the device."""

    def __init__(self, corpus: Corpus, device: torch.device) -> None:
        self.pixels = torch.from_numpy(corpus.pixels).to(device)
        count, self.side = corpus.pixels.shape[:2]
        places = np.arange(len(corpus.owners)) - np.searchsorted(corpus.owners, corpus.owners)
        kept = places < MOST_FACES_A_PICTURE

        def table(values: np.ndarray, empty: complex) -> Tensor:
            full = np.full((count, places[kept].max(initial=0) + 1, *values.shape[1:]), empty, values.dtype)
            full[corpus.owners[kept], places[kept]] = values[kept]
            return torch.from_numpy(full).to(device)

        first, second = corpus.boxes.view(np.complex64).T
        turns = turn_and_scale(corpus.landmarks)
        self.faces = Faces(
            table((first + second) / 2 - (0.5 + 0.5j), 0),
            table(corpus.landmarks.view(np.complex64)[..., 0], 0),
            table(turns / np.abs(turns), 1),
            table((second - first) / 2, 1 + 1j),
            # The teacher's score is near 0.9 on a plain face, and under 0.4 on most of its mistakes.
            table(np.clip((corpus.scores - 0.35) / 0.4, 0, 1), -1),
        )
        # Pictures with faces come up more often, and those with side faces, which are rare, more often still.
        counts = np.bincount(corpus.owners, minlength=count)
        sideways = np.bincount(corpus.owners, np.minimum(turn_of(corpus.landmarks), 1) * corpus.scores, count)
        odds = np.where(counts > MOST_FACES_A_PICTURE, 0, 1 + 2 * np.minimum(counts, 2) + 7 * np.minimum(sideways, 1))
        self.odds = torch.from_numpy(odds.cumsum()).to(device)

    def pick(self, count: int) -> Tensor:
        return torch.searchsorted(self.odds, torch.rand(count, device=self.odds.device) * self.odds[-1])


class Collages:
    def __init__(self, corpora: Mapping[str, Corpus], device: torch.device) -> None:
        """`corpora` has "portraits", "scenes" and perhaps "mistakes"."""
        corpora = {**corpora, "disguised": _disguised(corpora["portraits"])}
        self._stocks = {name: _Stock(corpus, device) for name, corpus in corpora.items()}
        self._layers = [layer for layer in LAYERS if layer.stock in corpora]
        steps = torch.arange(SIDE, device=device).float()
        self._grid = torch.complex(*torch.meshgrid(steps, steps, indexing="xy"))
        self._mirrored_order = torch.tensor(MIRRORED_ORDER, device=device)
        self._draws = 0

    def draw(self, count: int, afresh: bool = False) -> tuple[Tensor, Faces]:
        """Pictures (count, 3, SIDE, SIDE) as a camera might have taken them, and their faces."""
        if afresh:
            return _filmed(*self._collages(count))
        # Painting costs more than learning, so each collage serves about twice.
        if self._draws % (2 * BATCHES_PAINTED) == 0:
            self._painted = self._collages(BATCHES_PAINTED * count)
        self._draws += 1
        chosen = torch.randint(len(self._painted[0]), (count,), device=self._grid.device)
        return _filmed(self._painted[0][chosen], Faces(*(part[chosen] for part in self._painted[1])))

    def _collages(self, count: int) -> tuple[Tensor, Faces]:
        device = self._grid.device
        colours = torch.rand(count, 3, 1, 1, device=device) * 2 - 1
        pictures = torch.where(chance(colours, 0.6), -1, colours).repeat(1, 1, SIDE, SIDE)
        nobody = Faces(*(part[:1, :1].repeat_interleave(count, 0) for part in self._stocks["portraits"].faces))
        faces = nobody._replace(truth=torch.full_like(nobody.truth, -1)).at(
            torch.zeros(count, MOST_FACES_A_PICTURE, dtype=torch.long, device=device)
        )
        for layer in self._layers:
            some = torch.randperm(count, device=device)[: math.ceil(count * layer.share)]
            painted, cover, new = self._paint(layer, len(some))
            pictures[some] = torch.lerp(pictures[some], painted, cover)
            both = Faces(*map(_joined, _under(Faces(*(part[some] for part in faces)), cover), new))
            for part, surest in zip(faces, both.at(both.truth.topk(MOST_FACES_A_PICTURE, 1).indices), strict=True):
                part[some] = surest
        return pictures, faces

    def _paint(self, layer: Layer, count: int) -> tuple[Tensor, Tensor, Faces]:
        """The layer's pictures, how much of each pixel they cover, and their faces."""
        stock, (_, reduction, zoom, _, backdrop) = self._stocks[layer.stock], layer
        chosen = stock.pick(count)
        source = functional.avg_pool2d(to_floats(stock.pixels[chosen]), reduction)
        faces = Faces(*(part[chosen] for part in stock.faces))
        angle = torch.where(
            chance(source, 0.3), uniform(source, -math.pi, math.pi), uniform(source, -0.6, 0.6) ** 3 * 3
        )
        scale = uniform(source, math.log(0.65), math.log(zoom)).exp() / reduction
        forward = torch.polar(scale, angle).view(-1, 1)
        # A place on the source, a face where there is one, lands on a random place in the collage.
        anywhere = _random_points(source, 0.3, 0.7) * stock.side
        anchor = torch.where(faces.truth[:, :1] >= 0, faces.centres[:, :1], anywhere)
        target = _random_points(source, 0.03, 0.97) * SIDE
        if backdrop:
            anchor, target = anywhere, _random_points(source, 0.45, 0.55) * SIDE
        mirrored = chance(source, 0.5).view(-1, 1)

        def flipped(points: Tensor) -> Tensor:
            return torch.where(mirrored.view(-1, *[1] * (points.ndim - 1)), -points.conj(), points)

        places = flipped((self._grid - target[..., None]) / forward[..., None]) + anchor[..., None]
        grid = (torch.view_as_real(places) + 0.5) * (2 / stock.side) - 1
        painted = sample(source, grid, "border")
        # Scenes are cut round too, so that a soft round edge does not give a face away.
        across, down = grid[:, None].abs().unbind(-1)
        square = (1 - torch.maximum(across, down)) * stock.side * scale
        oval = (1.1 - torch.hypot(across, down)) * uniform(source, 3, 10)
        cover = torch.where(chance(source, 0 if backdrop else 0.65), torch.minimum(oval, square), square).clamp(0, 1)

        landmarks = flipped(faces.landmarks - anchor[..., None]) * forward[..., None] + target[..., None]
        placed = Faces(
            flipped(faces.centres - anchor) * forward + target,
            torch.where(mirrored[..., None], landmarks[..., self._mirrored_order], landmarks),
            torch.where(mirrored, faces.turns.conj(), faces.turns) * forward.sgn(),
            faces.halves * scale.view(-1, 1),
            faces.truth,
        )
        return painted, cover, _under(placed, 1 - cover)


def _disguised(portraits: Corpus) -> Corpus:
    """Copies of the portraits that are covered, in motion, badly lit or tightly cropped. Teachers miss such faces."""
    random = np.random.default_rng(0)
    copies = portraits.take_portraits(random.permutation(len(portraits.names))[:MOST_DISGUISED])
    for pixels, box, landmarks in zip(copies.pixels, copies.boxes, copies.landmarks, strict=True):
        if is_covered := random.uniform() < 0.65:
            pixels[:] = covered(pixels, landmarks, random)
        if random.uniform() < (0.1 if is_covered else 0.6):
            pixels[:] = in_motion(pixels, random.uniform(4, 16), random.normal(0, 0.6))
        if random.uniform() < (0.15 if is_covered else 0.5):
            pixels[:] = badly_lit(pixels, random)
        if random.uniform() < 0.35:
            inwards = random.uniform([-0.12, -0.05, -0.12, -0.08], [0.08, 0.25, 0.08, 0.1]) * [1, 1, -1, -1]
            left, top, right, bottom = (box + inwards * np.tile(box[2:] - box[:2], 2)).clip(0).astype(int)
            pixels[:top], pixels[bottom:], pixels[:, :left], pixels[:, right:] = 0, 0, 0, 0
    return copies


def _filmed(pictures: Tensor, faces: Faces) -> tuple[Tensor, Faces]:
    count = len(pictures)
    sides = torch.where(chance(pictures, 0.65).flatten(), SIDE, random_sides(count, 64, SIDE, pictures.device))
    spoilt = count * 2 // 3
    sides[spoilt:] = SIDE
    pictures[:spoilt] = degrade(relight(pictures[:spoilt], 1.3), sides[:spoilt])
    pictures = torch.where(chance(pictures, GREY_SHARE), greyed(pictures), pictures)
    # A face that is left with a few pixels can be neither found nor denied.
    lost = (faces.sizes * sides[:, None] / SIDE < 5) & (faces.truth > 0.5)
    return pictures, faces._replace(truth=torch.where(lost, 0.5, faces.truth))


@full_precision
def sample(pictures: Tensor, grid: Tensor, padding: str) -> Tensor:
    return functional.grid_sample(pictures, grid, padding_mode=padding, align_corners=False)


def _random_points(like: Tensor, low: float, high: float) -> Tensor:
    return torch.complex(uniform(like, low, high), uniform(like, low, high)).view(-1, 1)


def _joined(first: Tensor, second: Tensor) -> Tensor:
    return torch.cat([first, second], 1)


def _under(faces: Faces, cover: Tensor) -> Faces:
    """The faces once `cover` lies on them: a face is gone where most landmarks are hidden or off the picture."""
    grid = (torch.view_as_real(faces.landmarks) + 0.5) * (2 / SIDE) - 1
    seen = sample(1 - cover, grid, "zeros")[:, 0].mean(-1)
    truth = torch.where(seen < 0.5, faces.truth.clamp(max=0.5), faces.truth)
    return faces._replace(truth=torch.where(seen < 0.15, -1, truth))
