"""mien's face encoder."""

from torch import Tensor, nn

from mien.training.networks.blocks import Residual, conv


class FaceEncoder(nn.Module):
    """Aligned crops (N, 3, 112, 112) -> (N, dimensions).

    Distillation regresses the output on unit vectors, so its length is the cosine that it expects with the sharp
    face's embedding. That is what a pack of kind "mien" reports as quality.
    """

    def __init__(self, dimensions: int = 512) -> None:
        super().__init__()
        self.stages = nn.ModuleList(
            [
                nn.Sequential(conv(3, 64, 8, 4), *(Residual(64, 64) for _ in range(3))),
                nn.Sequential(conv(64, 128, 3, 2, relu=False), *(Residual(128, 128) for _ in range(7))),
                nn.Sequential(conv(128, 256, 3, 2, relu=False), *(Residual(256, 192) for _ in range(3))),
                nn.Sequential(conv(256, 512, 1), conv(512, 64, 1, relu=False)),
            ]
        )
        self.project = nn.Linear(64 * 7 * 7, dimensions)
        nn.init.normal_(self.project.weight, std=3e-4)
        nn.init.zeros_(self.project.bias)

    def with_maps(self, x: Tensor) -> tuple[Tensor, list[Tensor]]:
        """The output, and each stage's feature map."""
        maps = []
        for stage in self.stages:
            x = stage(x)
            maps.append(x)
        return self.project(x.flatten(1)), maps

    def forward(self, x: Tensor) -> Tensor:
        return self.with_maps(x)[0]
