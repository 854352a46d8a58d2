"""The auxiliary head, which adds a loss on the stride-16 map in training."""

from dataclasses import replace

from torch import Tensor, nn

from ..config import Config, Features
from .base import Head, unit


class AuxiliaryHead(Head):
    """Logits at stride 16."""

    levels = (2,)
    loss_weights = (0.4,)

    def __init__(self, cfg: Config) -> None:
        width = min(cfg.head_channels, 256)
        super().__init__(replace(cfg, head_channels=width))
        self.convs = nn.Sequential(unit(cfg.dim, width, 3))

    def decode(self, features: Features) -> Tensor:
        return self.convs(features[2])
