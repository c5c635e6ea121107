"""FAN's generator at run time: pictures drawn from an identity f and a style z."""

from functools import cached_property

import numpy as np

from mien.arrays import Floats, Pixels
from mien.errors import PackError
from mien.packs.manifest import Pack
from mien.vision.runtime import Network, Runtime


class Generator:
    def __init__(self, pack: Pack, runtime: Runtime) -> None:
        if "decoder" not in pack.files:
            raise PackError(f"the pack '{pack.name}' has no decoder to draw faces with; `mien train fan` makes one")
        self._pack, self._runtime = pack, runtime
        self._decoder = Network(pack, "decoder", runtime)

    @cached_property
    def _style_encoder(self) -> Network:
        return Network(self._pack, "style_encoder", self._runtime)

    def style(self, crop: Pixels) -> Floats:
        """Enc_Z: the pose, expression and lighting of an aligned crop."""
        return self._style_encoder(crop[None])[0][0]

    def draw(self, embedding: Floats, style: Floats | None = None) -> Pixels:
        """Dec(f, z). Without a style, z is 0: the normalised face."""
        if style is None:
            style = np.zeros(self._decoder.session.get_inputs()[1].shape[-1], np.float32)
        return self._decoder(embedding[None], style[None])[0][0]
