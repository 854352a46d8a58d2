"""The Semantic FPN head: a feature pyramid whose levels climb to stride 4 and are summed."""

import torch.nn.functional as F
from torch import Tensor, nn

from ..config import Config, Features
from .base import Head, bare_conv, unit


class Neck(nn.Module):
    """A feature pyramid network. It is linear: no norm and no ReLU."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.lateral_convs = nn.ModuleList(bare_conv(inputs, width, 1) for _ in range(4))
        self.fpn_convs = nn.ModuleList(bare_conv(width, width, 3) for _ in range(4))

    def forward(self, features: Features) -> list[Tensor]:
        sums = [lateral(features[level]) for level, lateral in enumerate(self.lateral_convs)]
        for level in (2, 1, 0):
            above = F.interpolate(sums[level + 1], size=sums[level].shape[-2:], mode="nearest")
            sums[level] = sums[level] + above
        return [conv(total) for conv, total in zip(self.fpn_convs, sums, strict=True)]


def _climb(level: int, width: int) -> nn.Sequential:
    if level == 0:
        return nn.Sequential(unit(2 * width, width, 3))
    layers = []
    for inputs in [2 * width] + [width] * (level - 1):
        layers += [unit(inputs, width, 3), nn.Upsample(scale_factor=2, mode="bilinear")]
    return nn.Sequential(*layers)


class SemanticFpnHead(Head):
    """Logits at stride 4."""

    def __init__(self, cfg: Config) -> None:
        super().__init__(cfg)
        self.neck = Neck(cfg.dim, 2 * cfg.head_channels)
        self.scale_heads = nn.ModuleList(_climb(level, cfg.head_channels) for level in range(4))

    def decode(self, features: Features) -> Tensor:
        pairs = zip(self.scale_heads, self.neck(features), strict=True)
        finest, *others = (climb(level) for climb, level in pairs)
        return sum(others, finest)
