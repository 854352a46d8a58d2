"""The SegFormer head: 1x1 convolutions only, before and after joining the levels."""

from torch import Tensor, nn

from ..config import Config, Features
from ..ops import resize
from .base import Head, stack, unit


class SegFormerHead(Head):
    """Logits at stride 4."""

    def __init__(self, cfg: Config) -> None:
        super().__init__(cfg)
        width = cfg.head_channels
        self.convs = nn.ModuleList(unit(cfg.dim, width, 1) for _ in range(4))
        self.fusion_conv = unit(4 * width, width, 1)

    def decode(self, features: Features) -> Tensor:
        full = features[0].shape[-2:]
        maps = [resize(conv(features[level]), full) for level, conv in enumerate(self.convs)]
        return self.fusion_conv(stack(maps))
