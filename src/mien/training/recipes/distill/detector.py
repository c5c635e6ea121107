"""The detector's recipe. The refiner learns on the scanner's own proposals, so it meets the scanner's mistakes."""

import math
from collections.abc import Iterator, Mapping
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional
from torch.optim import Optimizer

from mien.arrays import Pixels
from mien.packs.writing import NewFile
from mien.training.data.collages import SIDE, Collages, Faces, sample
from mien.training.data.corpus import Corpus
from mien.training.harness.recipe import Recipe, Update
from mien.training.networks.blocks import channels_last, to_pixels
from mien.training.networks.detector import Refiner, Scanner
from mien.training.networks.export import Provenance, picture_network, weights_file
from mien.training.recipes.optimizers import muon_and_adamw
from mien.vision.cascade import CELL, LARGEST_SIZE, LOGIT_SCALE, SMALLEST_SIZE, USUAL_SIZE, WINDOW_SIDE, WINDOW_SPAN

PROPOSALS_A_PICTURE = 10
KNOWN_FACES_A_PICTURE = 5
SURE = 0.6
TILE = 64


class DetectorRecipe(Recipe):
    def __init__(self, corpora: Mapping[str, Corpus], batch: int, rate: float) -> None:
        super().__init__()
        self.scanner, self.refiner = Scanner(), Refiner()
        self._corpora, self._batch, self._rate = corpora, batch, rate

    def start(self, device: torch.device) -> list[Optimizer]:
        self._collages = Collages(self._corpora, device)
        steps = (torch.arange(SIDE // CELL, device=device) + 0.5) * CELL - 0.5
        self._cells = torch.complex(*torch.meshgrid(steps, steps, indexing="xy")).flatten()
        return muon_and_adamw([channels_last(self.scanner), channels_last(self.refiner)], self._rate)

    def updates(self, progress: float) -> Iterator[Update]:
        yield Update(self.optimizers, self._losses(*self._collages.draw(self._batch)))

    def validate(self, folder: Path, step: int) -> dict[str, float]:
        """The losses on one fixed batch of collages, with batch norm as it will ship."""
        losses = self._losses(*self._collages.draw(self._batch, afresh=True))
        return {name: loss.item() for name, loss in losses.items()}

    def files(self, provenance: Provenance) -> dict[str, NewFile]:
        pictures, windows = self._samples()
        return {
            "detector": provenance.file("scanner.onnx", picture_network(self.scanner, pictures, free_sides=True)),
            "refiner": provenance.file("refiner.onnx", picture_network(self.refiner, windows, float_head=True)),
            "detector_weights": provenance.file("detector.safetensors", weights_file(self), "safetensors"),
        }

    @torch.no_grad()
    def _samples(self) -> tuple[Pixels, Pixels]:
        pictures, faces = self._collages.draw(48, afresh=True)
        windows = _cut(pictures, *_around(faces))
        return to_pixels(pictures).cpu().numpy(), to_pixels(windows).cpu().numpy()

    def _losses(self, pictures: Tensor, faces: Faces) -> dict[str, Tensor]:
        cells = self._scan(pictures)
        proposed, known = self._proposals(cells.detach()), _around(faces)
        centres, reaches = (torch.cat(pair, 1) for pair in zip(proposed, known, strict=True))
        outputs = self.refiner(_cut(pictures, centres, reaches)).float().view(*centres.shape, -1)
        return scanner_losses(cells.flatten(1, 2), self._cells, faces) | refiner_losses(
            outputs, centres, reaches, faces
        )

    def _scan(self, pictures: Tensor) -> Tensor:
        """A share of the pictures is scanned in small tiles, since the top of a pyramid is all edges."""
        tiled, count = len(pictures) // 4, SIDE // TILE
        tiles = pictures[:tiled].unfold(2, TILE, TILE).unfold(3, TILE, TILE).permute(0, 2, 3, 1, 4, 5).flatten(0, 2)
        parts = self.scanner.cells(tiles).unflatten(0, (tiled, count, count))
        return torch.cat([parts.transpose(2, 3).flatten(3, 4).flatten(1, 2), self.scanner.cells(pictures[tiled:])])

    def _proposals(self, cells: Tensor) -> tuple[Tensor, Tensor]:
        logits = cells[..., 0]
        peaks = torch.where(logits >= functional.max_pool2d(logits, 3, 1, 1), logits, -math.inf)
        best = peaks.flatten(1).topk(PROPOSALS_A_PICTURE).indices
        _, x, y, size, cos, sin = cells.flatten(1, 2).take_along_dim(best[..., None], 1).unbind(-1)
        half = USUAL_SIZE * 4 ** size.clamp(-1.2, 1.2) / 2
        return self._cells[best] + torch.complex(x, y) * half, torch.polar(half * WINDOW_SPAN, torch.atan2(sin, cos))


def _around(faces: Faces) -> tuple[Tensor, Tensor]:
    """Windows near known faces: their centres, and their reach from there to the middle of their right edge."""
    faces = Faces(*(part[:, :KNOWN_FACES_A_PICTURE] for part in faces))
    sizes = torch.where(faces.truth < 0, 40, faces.sizes)
    looseness = torch.rand_like(sizes)
    stray = torch.complex(0.2 * torch.randn_like(sizes), 0.3 * torch.randn_like(sizes)) * looseness
    # The scanner cannot always tell which way up a small face is.
    stray = stray + 1j * (torch.rand_like(sizes) < 0.08) * torch.rand_like(sizes) * math.tau
    centres = faces.centres + torch.randn_like(faces.centres) * 0.22 * sizes * looseness
    return centres, faces.turns * sizes * (WINDOW_SPAN / 2) * stray.exp()


def _cut(pictures: Tensor, centres: Tensor, reaches: Tensor) -> Tensor:
    """The windows (N * K, 3, 48, 48), as `alignment.cut` makes them: black outside, large ones from a halving."""
    steps = (torch.arange(WINDOW_SIDE, device=pictures.device) + 0.5) * (2 / WINDOW_SIDE) - 1
    square = torch.complex(*torch.meshgrid(steps, steps, indexing="xy"))
    places = centres[..., None, None] + reaches[..., None, None] * square
    grid = ((torch.view_as_real(places) + 0.5) * (2 / SIDE) - 1).flatten(1, 2)
    fine, coarse = (
        sample(level + 1, grid, "zeros").unflatten(2, (-1, WINDOW_SIDE)).transpose(1, 2)
        for level in (pictures, functional.avg_pool2d(pictures, 2))
    )
    return torch.where(reaches.abs()[..., None, None, None] >= WINDOW_SIDE, coarse, fine).flatten(0, 1) - 1


def _mean(values: Tensor, chosen: Tensor) -> Tensor:
    return (values * chosen).sum() / chosen.sum().clamp(min=1)


def scanner_losses(outputs: Tensor, cells: Tensor, faces: Faces) -> dict[str, Tensor]:
    """`outputs` (N, C, 6) are for the cells whose centres are `cells` (C,)."""
    reach = (0.17 * faces.sizes).clamp(min=0.72 * CELL)
    away = (cells[:, None] - faces.centres[:, None]).abs() / reach[:, None]
    absent = (faces.truth < 0) | (faces.sizes > 1.6 * LARGEST_SIZE)
    away, nearest = (away + 1e3 * absent[:, None]).min(-1)
    face = faces.at(nearest)
    sizes = face.sizes
    positive = (away <= 1) & (face.truth >= SURE) & (sizes >= SMALLEST_SIZE) & (sizes <= LARGEST_SIZE)
    counted = positive | (away > 1.7)
    found = functional.binary_cross_entropy_with_logits(
        outputs[..., 0] * LOGIT_SCALE, positive.float(), reduction="none"
    )
    offsets, log_sizes = (face.centres - cells) / (sizes / 2), (sizes / USUAL_SIZE).log2() / 2
    targets = torch.cat([torch.view_as_real(offsets), log_sizes[..., None], torch.view_as_real(face.turns)], -1)
    errors = functional.smooth_l1_loss(outputs[..., 1:], targets, reduction="none", beta=0.1)
    placed = errors[..., :2].sum(-1) + 2 * errors[..., 2] + 0.5 * errors[..., 3:].sum(-1)
    return {"scan": (found * counted).sum() / positive.sum().clamp(min=1), "place": _mean(placed, positive)}


def refiner_losses(outputs: Tensor, centres: Tensor, reaches: Tensor, faces: Faces) -> dict[str, Tensor]:
    """`outputs` (N, K, 15) are for the windows with these `centres` and `reaches` (N, K)."""
    sizes = reaches.abs() * (2 / WINDOW_SPAN)
    shift = (centres[..., None] - faces.centres[:, None]).abs() / torch.maximum(sizes[..., None], faces.sizes[:, None])
    misfit = torch.maximum(shift / 0.35, (sizes[..., None] / faces.sizes[:, None]).log().abs() / 0.5)
    misfit, nearest = (misfit + 1e3 * (faces.truth < 0)[:, None]).min(-1)
    face = faces.at(nearest)
    on_face = misfit <= 1
    counted = (on_face & (face.truth != 0.5)) | (misfit > 1.5)
    truth = face.truth.clamp(min=0) * on_face
    logits = outputs[..., 0] * LOGIT_SCALE
    found = functional.binary_cross_entropy_with_logits(logits, truth, reduction="none")
    # Cross-entropy hardly tells sure from surer. This keeps turned and small faces ranked below plain ones.
    eyes_apart = (face.landmarks[..., 1] - face.landmarks[..., 0]).abs() / face.sizes
    ceiling = torch.minimum(3.5 + 40 * eyes_apart.square(), 3 + face.sizes / 6)
    too_sure = functional.smooth_l1_loss(logits, ceiling.minimum(logits.detach()), reduction="none")

    points = (torch.cat([face.centres[..., None], face.landmarks], -1) - centres[..., None]) / reaches[..., None]
    turn, halves = face.turns / reaches.sgn(), face.halves / reaches.abs()
    width = torch.hypot(halves.real * turn.real, halves.imag * turn.imag)
    height = torch.hypot(halves.real * turn.imag, halves.imag * turn.real)
    targets = torch.cat([points[..., :1], torch.complex(width, height)[..., None], points[..., 1:]], -1)
    errors = functional.smooth_l1_loss(
        outputs[..., 1:], torch.view_as_real(targets).flatten(2), reduction="none", beta=0.01
    )
    sure = on_face & (face.truth >= SURE)
    return {
        "refine": 3 * _mean(found, counted),
        "rank": 0.3 * _mean(too_sure, sure),
        "box": 4 * _mean(errors[..., :4].mean(-1), sure),
        "landmarks": 40 * _mean(errors[..., 4:].mean(-1), sure),
    }
