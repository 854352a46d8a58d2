"""The FCN head: two convolutions on the coarsest map, and a third that also sees their input."""

from torch import Tensor, nn

from ..config import Config, Features
from .base import Head, stack, unit


class FcnHead(Head):
    """Logits at stride 32."""

    levels = (3,)

    def __init__(self, cfg: Config) -> None:
        super().__init__(cfg)
        dim, width = cfg.dim, cfg.head_channels
        self.convs = nn.Sequential(unit(dim, width, 3), unit(width, width, 3))
        self.conv_cat = unit(dim + width, width, 3)

    def decode(self, features: Features) -> Tensor:
        return self.conv_cat(stack([features[3], self.convs(features[3])]))
