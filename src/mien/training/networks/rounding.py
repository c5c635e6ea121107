"""Rounding convolution weights to int8's grid so that their errors cancel (GPTQ: Frantar et al., 2022)."""

import copy

import torch
from torch import Tensor, nn
from torch.nn import functional

STEPS = 64
"""ONNX Runtime's reduced range: each output channel's largest weight is this many steps from 0."""
DAMPING = 0.02
MOST_PATCHES = 6000


@torch.no_grad()
def rounded(network: nn.Module, pictures: Tensor) -> nn.Module:
    """A copy whose weights lose nothing more in int8. Folding batch norm scales a channel, and so keeps its grid."""
    network = copy.deepcopy(network).cpu().float().eval()
    convolutions = [module for module in network.modules() if isinstance(module, nn.Conv2d) and module.groups == 1]
    hooks = [convolution.register_forward_pre_hook(_round) for convolution in convolutions]
    network(pictures)
    for hook in hooks:
        hook.remove()
    return network


def _round(convolution: nn.Conv2d, inputs: tuple[Tensor]) -> None:
    """Round one column at a time, and pass its error on to the columns whose inputs move with its own."""
    weights = convolution.weight.flatten(1).T.contiguous()
    places = inputs[0][0, 0].numel() // convolution.stride[0] ** 2
    some = inputs[0][:: max(1, len(inputs[0]) * places // MOST_PATCHES)]
    patches = functional.unfold(some, convolution.kernel_size, 1, convolution.padding, convolution.stride)  # type: ignore[arg-type]
    patches = patches.transpose(1, 2).flatten(0, 1)
    if len(patches) < 2 * len(weights):
        return
    moments = (patches.T @ patches).double()
    moments += (DAMPING * moments.diagonal().mean() + 1e-9) * torch.eye(len(moments))
    spread = torch.linalg.cholesky(torch.cholesky_inverse(torch.linalg.cholesky(moments)), upper=True).float()
    largest, where = weights.abs().max(0)
    step, original = largest.clamp(min=1e-12) / STEPS, weights.clone()
    for index, column in enumerate(weights):
        # The largest weight stays as it is, since it sets the grid.
        on_grid = torch.where(where == index, original[index], (column / step).round().clamp(-STEPS, STEPS) * step)
        weights[index:].addr_(spread[index, index:], (on_grid - column) / spread[index, index])
    convolution.weight.copy_(weights.T.view(convolution.weight.shape))
