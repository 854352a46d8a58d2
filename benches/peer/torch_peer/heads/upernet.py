"""The UperNet head: pooled context on the coarsest map, a top-down pyramid, one fusion."""

from torch import Tensor, nn

from ..config import Config, Features
from ..ops import resize
from .base import stack, unit
from .pspnet import PspHead


class UperHead(PspHead):
    """Logits at stride 4."""

    levels = (0, 1, 2, 3)

    def __init__(self, cfg: Config) -> None:
        super().__init__(cfg)
        dim, width = cfg.dim, cfg.head_channels
        self.lateral_convs = nn.ModuleList(unit(dim, width, 1) for _ in range(3))
        self.fpn_convs = nn.ModuleList(unit(width, width, 3) for _ in range(3))
        self.fpn_bottleneck = unit(4 * width, width, 3)

    def decode(self, features: Features) -> Tensor:
        carried, full = super().decode(features), features[0].shape[-2:]
        outputs = [resize(carried, full)]
        for level in (2, 1, 0):
            lateral = self.lateral_convs[level](features[level])
            carried = lateral + resize(carried, lateral.shape[-2:])
            outputs.insert(0, resize(self.fpn_convs[level](carried), full))
        return self.fpn_bottleneck(stack(outputs))
