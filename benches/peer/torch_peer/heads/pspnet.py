"""The PSPNet head: the coarsest map beside its own averages over a few grids."""

from torch import Tensor, nn

from ..config import Config, Features
from ..ops import resize
from .base import Head, stack, unit


class PspHead(Head):
    """Logits at stride 32."""

    levels: tuple[int, ...] = (3,)

    def __init__(self, cfg: Config) -> None:
        super().__init__(cfg)
        dim, width = cfg.dim, cfg.head_channels
        self.psp_modules = nn.ModuleList(
            nn.Sequential(nn.AdaptiveAvgPool2d(n), unit(dim, width, 1)) for n in cfg.pool_sizes
        )
        self.bottleneck = unit(dim + len(cfg.pool_sizes) * width, width, 3)

    def decode(self, features: Features) -> Tensor:
        coarsest = features[3]
        context = [resize(pool(coarsest), coarsest.shape[-2:]) for pool in self.psp_modules]
        return self.bottleneck(stack([coarsest, *context]))
