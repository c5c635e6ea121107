"""FAN's losses. Each is a mean over the batch; those on pictures are a mean over pixels as well."""

import torch
from torch import Tensor
from torch.nn import functional


def feature_loss(features: Tensor, targets: Tensor) -> Tensor:
    """L_id and L_enc: ||features - targets||^2."""
    return (features.float() - targets.float()).square().sum(1).mean()


def picture_loss(pictures: Tensor, targets: Tensor) -> Tensor:
    """L_dec and L_enc_dec: ||pictures - targets||^2."""
    return functional.mse_loss(pictures.float(), targets)


def confusion_loss(logits: Tensor) -> Tensor:
    """L_z: ||softmax(FC(z)) - uniform||^2, which is 0 where z says nothing of who it is."""
    return feature_loss(logits.float().softmax(1), torch.full_like(logits, 1 / logits.shape[1], dtype=torch.float32))


def gan_loss(logits: Tensor, real: bool) -> Tensor:
    """Binary cross-entropy against "all real" or "all generated"."""
    return functional.softplus(-logits.float() if real else logits.float()).mean()


def symmetry_loss(pictures: Tensor) -> Tensor:
    """How far a picture's coarse shape and light differ from its mirror image's."""
    coarse = functional.avg_pool2d(pictures.float(), 4)
    return picture_loss(coarse, coarse.flip(-1))


def texture_loss(maps: list[Tensor], targets: list[Tensor]) -> Tensor:
    """How far Dis's feature maps of drawn pictures are from the true ones': it rewards edges that L_dec blurs."""
    pairs = ((own.float(), target.detach().float()) for own, target in zip(maps, targets, strict=True))
    return torch.stack([(own - target).abs().mean() / target.abs().mean() for own, target in pairs]).mean()
