"""Enc_Z and Dec as a pack's files."""

import torch
from torch import Tensor, nn

from mien.arrays import Floats, Pixels
from mien.packs.manifest import Pack
from mien.packs.writing import NewFile
from mien.training.networks.blocks import to_floats, to_pixels
from mien.training.networks.export import Provenance, load_weights, picture_network, quantised, to_onnx, weights_file
from mien.training.networks.fan import Decoder, Generator


class _Painter(nn.Module):
    def __init__(self, dec: Decoder) -> None:
        super().__init__()
        self.dec = dec

    def forward(self, f: Tensor, z: Tensor) -> Tensor:
        return to_pixels(self.dec(f, z))


@torch.no_grad()
def generator_files(generator: Generator, crops: Pixels, f: Floats, provenance: Provenance) -> dict[str, NewFile]:
    """`crops`, and their embeddings `f`, set the int8 ranges."""
    z = generator.enc_z(to_floats(torch.from_numpy(crops)))
    z[::2] = 0
    model = to_onnx(_Painter(generator.dec), {"f": torch.from_numpy(f[:1]), "z": z[:1]})
    last = max(index for index, node in enumerate(model.graph.node) if node.op_type == "Conv")
    decoder = quantised(model, {"f": f, "z": z.numpy()}, floats=[node.name for node in model.graph.node[last:]])
    return {
        "decoder": provenance.file("decoder.onnx", decoder),
        "style_encoder": provenance.file("style.onnx", picture_network(generator.enc_z, crops, float_head=True)),
        "generator_weights": provenance.file("generator.safetensors", weights_file(generator), "safetensors"),
    }


def load_generator(pack: Pack, dimensions: int) -> Generator | None:
    if "generator_weights" not in pack.files:
        return None
    return load_weights(Generator(dimensions), pack, "generator_weights")
